"""A sensor's description: the JSON under the key `softgauge` in the ONNX file's metadata.

Only `period` is in seconds. Every other span of time counts ticks. A sensor file is untrusted input, so
whatever sizes a buffer has a limit.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from softgauge_edge.sensor.verdict import NOT_JUDGED, Verdict

FORMAT = 3
"""`migration` reads the older ones."""
METADATA_KEY = "softgauge"

MAX_LAG = 100_000
MAX_MEDIAN = 1001
MAX_TICKS = 10**9
MAX_REFERENCE_TICKS = 10**7
MAX_PERIOD = 366 * 86400
CONFIDENCE = 0.9
NORMAL_90 = 1.645
MOST_RELATIONS = 4
MEMORIES = 16
"""The inputs keep their levels for about this many times `Sensor.recent`."""
TILTED = (0.6, 1.6)
"""The least and the most that a relation's `tilt` multiplies its limit by."""

Ticks = Annotated[int, Meta(ge=0, le=MAX_TICKS)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    pass


class Tag(Part, frozen=True, kw_only=True):
    """A plant tag that the sensor reads, and how it looked in training."""

    name: str
    unit: str = ""
    low: float | None = None
    high: float | None = None
    mean: float | None = None


class Witness(Tag, frozen=True, kw_only=True):
    """A tag that is read only to check the inputs against. The sensor runs without it."""

    frozen: Ticks | None = None
    """As for a probe."""


class Probe(Part, frozen=True, kw_only=True):
    """One way to read an input, and the rules that say when the reading counts."""

    source: str
    """A tag's name, or an expression over tags if `derived`."""
    derived: bool = False
    valid_when: str | None = None
    settle: Ticks = 0
    """Readings stay invalid this long after `valid_when` holds again."""
    floor: float | None = None
    ceiling: float | None = None
    """A reading at or beyond the floor or the ceiling is a pinned or dead instrument, and invalid."""
    frozen: Ticks | None = None
    """How often a reading may repeat exactly before it counts as frozen."""


class Term(Part, frozen=True, kw_only=True):
    input: str
    """The name of an input or of a witness."""
    weights: tuple[float, float, float, float]
    """Of its value, its fast filter, its slow filter and its square."""


class Sum(Part, frozen=True, kw_only=True):
    terms: Annotated[tuple[Term, ...], Meta(min_length=1)]
    intercept: float = 0.0


class Relation(Sum, frozen=True, kw_only=True):
    """The sum is a residual: the input, which is the first term, less what its witnesses imply."""

    limit: Positive
    seen: Positive = 1.0
    """The share of the limit that the history used. The rest allows for the witnesses' own drifts."""
    tilt: float = 0.0
    """The limit grows by this share for each unit of the input above its mean, as a flow's error does."""
    effect: NonNegative = 0.0
    """How far the estimate usually moves if the input is off by the limit."""
    twin: bool = False
    """A witness is a second instrument on the same quantity, and one cause may put both off."""


class Lead(Sum, frozen=True, kw_only=True):
    """The sum is the move that another input's move implies, as a gap to the input's own slow filter."""

    brisk: Positive
    """An implied move beyond this is a trial of whether the input follows."""
    pace: Annotated[float, Meta(gt=0, le=1)]
    limit: Positive
    """Of the EWMA, over those trials, of the share of the move that the input does not make."""


class Difficulty(Sum, frozen=True, kw_only=True):
    """It adds `variance` times the square of the sum, which is held between 0, or -1, and 1."""

    variance: NonNegative
    two_sided: bool = False


class Scale(Part, frozen=True, kw_only=True):
    """The least that a working input moves: the mean square of its steps over `lag` ticks."""

    lag: Annotated[int, Meta(ge=1, le=MAX_LAG)]
    floor: Positive


class Dwell(Part, frozen=True, kw_only=True):
    """The longest that a working input rests: `ticks` with no lasting step, over `lag`, beyond `band`."""

    lag: Annotated[int, Meta(ge=1, le=MAX_LAG)]
    band: Positive
    ticks: Ticks


class Smoothness(Part, frozen=True, kw_only=True):
    """The longest that a working input moves with no noise: `ticks` of steps that differ by under `band`."""

    band: Positive
    ticks: Ticks


class Doubt(Part, frozen=True, kw_only=True):
    """What it takes to find an input's faults, and to size them."""

    wander: Annotated[tuple[NonNegative, ...], Meta(min_length=1, max_length=32)]
    """The variogram, as half-widths: how far the input moves in 1, 2, 4, 8... ticks. The last is for ever."""
    mean: float
    """Stands in for a minor input that has had no value yet."""
    loss: NonNegative
    """What a long loss of the input adds to the interval at a usual operating point, in quadrature."""
    scales: Annotated[tuple[Scale, ...], Meta(max_length=8)] = ()
    dwell: Dwell | None = None
    """For an input that often rests, so that its scales cannot tell its noise from movement."""
    glide: Smoothness | None = None
    repeats: Ticks | None = None
    """For an input that all but never repeats: more than these are a stale reading, as of a slow scan."""
    noise: Positive | None = None
    """The most that the variance of its noise has been."""
    leaps: Annotated[tuple[Positive, ...], Meta(max_length=32)] = ()
    """A move beyond these, in 1, 2, 4, 8... ticks, may be none of the process."""
    rests: bool = False
    """It often repeats its value for long, so its witnesses say whether it has frozen."""
    least_gain: NonNegative = 0.0
    """A unit of it is taken to move the target by at least this, whatever the model says."""


class Input(Part, frozen=True, kw_only=True):
    """A signal after cleaning: the median of its valid probes, held over gaps, then median filtered."""

    name: str
    probes: Annotated[tuple[Probe, ...], Meta(min_length=1)]
    disagreement: Positive | None = None
    """The widest gap allowed between probes."""
    median: Annotated[int, Meta(ge=1, le=MAX_MEDIAN)] = 1
    ride_through: Ticks | None = None
    """Marks an analyser: the sensor goes on without it for this long."""
    low: float | None = None
    high: float | None = None
    """The range that it kept in training, with a margin."""
    clip: tuple[float, float] | None = None
    """The model sees the input held within these, so that a spike cannot give a wild value."""
    relations: Annotated[tuple[Relation, ...], Meta(max_length=MOST_RELATIONS)] = ()
    lead: Lead | None = None
    """For an input whose level no other tag implies, but whose moves one does."""
    doubt: Doubt | None = None
    """Without it the input's effect is unknown, so any fault of it makes the estimate uncertain."""

    @property
    def kind(self) -> Literal["tag", "analyser"]:
        return "tag" if self.ride_through is None else "analyser"


class Feature(Part, frozen=True, kw_only=True):
    """An input, through a first-order filter of time constant `tau`, `lag` ticks ago."""

    input: str
    lag: Annotated[int, Meta(ge=0, le=MAX_LAG)] = 0
    tau: NonNegative = 0.0


class Correction(Part, frozen=True, kw_only=True):
    """The Kalman filter that learns the model's error from references.

    The error is `h . w + noise`. Each weight in `w` wanders about zero with a variance and a time constant
    of its own. `h` is a 1 for each leading weight (the biases), then the graph's `basis` output.
    """

    variances: Annotated[tuple[NonNegative, ...], Meta(min_length=1, max_length=64)]
    time_constants: tuple[Positive, ...]
    noise: Positive
    """The variance of what no weight explains."""
    limit: NonNegative
    """The largest correction, in the target's unit."""
    drift: Positive
    """A correction beyond this, in the target's unit, raises the drift alarm."""
    quantile: Positive = NORMAL_90
    """The 90 % interval's half-width in standard deviations, before references adapt it."""
    innovation_quantile: Positive = field(default=NORMAL_90, name="surprise")
    """Nine references in ten fell within this many standard deviations of what was expected."""
    outage: Annotated[tuple[NonNegative, ...], Meta(max_length=32)] = ()
    """The least that `quantile` is once an analyser's reading is overdue by 1, 2, 4, 8... ticks."""
    trend: NonNegative = 0.0
    """The standard deviation that the lasting bias gains with each tick since the last reference."""
    calm: Annotated[int, Meta(ge=1)] | None = None
    """Marks a slow analyser: so many readings in a row must agree with the model to clear its alarm."""


class Liveness(Part, frozen=True, kw_only=True):
    """Tells an analyser that is stuck with its noise on, by its movement and the model's."""

    span: Positive
    """The time constant over which movement is measured."""
    floor: Positive
    """The mean square of the model's movement that a working analyser never sat out."""
    cancelled: NonNegative = 0.0
    """A loop may move the model by this much, just to hold the reading still."""
    quiet: NonNegative = 0.0
    patience: NonNegative = 0.0
    """But no loop holds it under `quiet` for so long that its shares short of that add up to this."""


class Response(Part, frozen=True, kw_only=True):
    """A way for an analyser to follow the model's value: a dead time, and a first-order lag."""

    delay: Annotated[int, Meta(ge=0, le=MAX_LAG)]
    tau: Annotated[float, Meta(ge=0, le=MAX_TICKS)]

    @property
    def late(self) -> float:
        return self.delay + self.tau


class Rival(Response, frozen=True, kw_only=True):
    limit: Positive
    """The evidence that it takes to believe this one."""
    distinct: NonNegative = 0.0
    """There is none while its mean square gap to the usual response is less, as on a calm plant."""


class Punctuality(Part, frozen=True, kw_only=True):
    """Tells an analyser that has turned late, sluggish or early."""

    usual: Response
    rivals: Annotated[tuple[Rival, ...], Meta(min_length=1, max_length=32)]
    span: Annotated[float, Meta(ge=1, le=MAX_TICKS)]
    """The time by which the test is scaled: as a rule, the analyser's delay."""
    whitening: tuple[float, float, float]
    noise: Positive
    """The weights that foretell the next step of the usual response's residual, and the variance left."""
    allowance: NonNegative
    """The evidence of each reading that counts for nothing."""


class Reference(Part, frozen=True, kw_only=True):
    """How measurements of the target reach the running sensor."""

    input: Input
    every: Annotated[int, Meta(ge=1, le=MAX_REFERENCE_TICKS)]
    delay: Annotated[int, Meta(ge=0, le=MAX_REFERENCE_TICKS)]
    window: Annotated[int, Meta(ge=1, le=MAX_REFERENCE_TICKS)] = 1
    """A result is the mean over this many ticks, up to its time."""
    on_change: bool = False
    """A reading that repeats the last one is not a new reference."""
    correction: Correction
    liveness: Liveness | None = None
    punctuality: Punctuality | None = None

    @property
    def kind(self) -> Literal["analyser", "laboratory"]:
        return reference_kind(self.input)


def reference_kind(target: Input) -> Literal["analyser", "laboratory"]:
    """An analyser reads all the time, and is ridden through. A laboratory gives occasional results."""
    return "analyser" if target.kind == "analyser" else "laboratory"


class Fallback(Part, frozen=True, kw_only=True):
    """Riding through on the graph's `fallback` output, which uses no analyser."""

    half_width: NonNegative
    """What a long ride adds to the interval, in quadrature."""
    memory: Positive
    """The time constant with which the last gap between `value` and `fallback` fades."""
    drift: Positive | None = None
    """For a sensor that reads its own target: a gap between the two beyond this raises the drift alarm."""


class Mirror(Part, frozen=True, kw_only=True):
    """What the model's value implies of a tag: `level * exp(slope * (value - centre))`, through a lag."""

    level: Positive
    centre: float
    slope: float
    tau: Positive


class Band(Part, frozen=True, kw_only=True):
    """A high-pass filter, with its weights on a mirror's innovation and on the model's value."""

    tau: Annotated[float, Meta(gt=0, le=MAX_TICKS)]
    innovation: float
    value: float


class Secondary(Part, frozen=True, kw_only=True):
    """A tag that mirrors the target. The sum of its `bands` is added to the model's value."""

    input: str
    """The name of a witness."""
    mirror: Mirror
    bands: Annotated[tuple[Band, ...], Meta(min_length=1, max_length=16)]
    variance: Positive
    news: Positive
    """In training: the sum's mean square, and that of the part which references had not yet told."""
    pace: Annotated[float, Meta(gt=0, le=1)]
    """Of the EWMA that stands for what they tell."""
    memory: Annotated[float, Meta(gt=0, le=MAX_TICKS)]
    """The time constant over which references judge the sum."""


class Ageing(Part, frozen=True, kw_only=True):
    """The error of a sensor that takes spot checks alone."""

    correction: Correction
    checked: int | None = None
    """The tick at which training ended. None if the training data had no dates."""
    weights: tuple[Annotated[int, Meta(ge=0)], ...] = ()
    """The places of the correction's weights that were zero then, and have wandered since."""


class Budget(Part, frozen=True, kw_only=True):
    """How faults, excursions and time widen the interval. Half-widths are in the target's unit."""

    negligible: NonNegative = 0.0
    """Doubts are material beyond this, and beyond the estimate's own half-width."""
    worthless: NonNegative = 0.0
    """Lost inputs are done without until their `loss` adds up to this. One that stays within it is minor."""
    disagreement: NonNegative = 0.0
    """The error's variance grows by this times the square of the graph's `spread`."""
    difficulties: Annotated[tuple[Difficulty, ...], Meta(max_length=64)] = ()
    """And by each of these."""
    remoteness: NonNegative = 0.0
    """And by up to this as the inputs part from their witnesses, since the plant may then have changed."""
    unknown: NonNegative = 0.0
    """The most that an effect which the model could not learn is taken to add."""
    patient: bool = False
    """References that are overdue only widen the interval. Otherwise they make the estimate uncertain."""
    accuracy: NonNegative = 0.0
    """The reference's own error, which no comparison with it can show."""
    timing: Annotated[float, Meta(ge=0, le=MAX_LAG)] = 0.0
    """Ticks by which the process may be ahead of the estimate or behind it. No reference shows that."""
    tolerance: Positive | None = None
    ageing: Ageing | None = None


class SelfTest(Part, frozen=True, kw_only=True):
    features: tuple[tuple[float, ...], ...]
    values: tuple[float, ...]
    tolerance: NonNegative


class Sensor(Part, frozen=True, kw_only=True):
    format: int
    target: str
    unit: str = ""
    period: Annotated[float, Meta(ge=0.001, le=MAX_PERIOD)]
    timed: bool = True
    """False for a sensor trained on independent samples. It has no buffers, so any period suits it."""
    aggregate: Literal["last", "mean"] = "last"
    hold: Annotated[int, Meta(ge=0, le=MAX_LAG)] = 6
    horizon: Annotated[int, Meta(ge=0, le=MAX_LAG)] = 0
    analyser_delay: Annotated[int, Meta(ge=0, le=MAX_LAG)] = 0
    tags: tuple[Tag, ...]
    """What the inputs and `running` read. What the reference reads is in `reference_tags`."""
    reference_tags: tuple[Tag, ...] = ()
    inputs: Annotated[tuple[Input, ...], Meta(min_length=1)]
    """An input that no feature uses is only watched."""
    features: Annotated[tuple[Feature, ...], Meta(min_length=1)]
    """The columns of the graph's input `features`, in order."""
    running: str | None = None
    witnesses: tuple[Witness, ...] = ()
    recent: Annotated[float, Meta(ge=0, le=MAX_LAG)] = 0.0
    """The time constant of the slow filter in a `Term`."""
    half_width: NonNegative
    """Of the 90 % interval of the model alone, as it was in training."""
    budget: Budget = Budget()
    minimum: float | None = None
    maximum: float | None = None
    """The output's physical limits."""
    fallback: Fallback | None = None
    secondary: Secondary | None = None
    rejoin: NonNegative = 0.0
    """The time constant with which the estimate returns to an analyser that has come back."""
    reference: Reference | None = None
    library: dict[str, Any] | None = None
    """The settings of a just-in-time model, which `jit` reads."""
    self_test: SelfTest | None = None
    recipe: dict[str, Any] = {}
    asked: dict[str, Any] = {}
    """The part of `recipe` that the engineer gave."""
    figures: dict[str, float | None] = {}
    verdict: Verdict = NOT_JUDGED
    landmarks: tuple[tuple[int, int], ...] = ()
    """Ticks of the training data, each with a hash of the target's values from there on."""
    landmark_rows: tuple[tuple[float, ...], ...] = ()
    """Of training data without dates: the target and the first few tags."""
    gains: dict[str, Any] = {}
    """Each input's gain with its interval, for the trainer's reports and `whatif`."""

    @property
    def lead(self) -> int:
        """Ticks from an estimate to the reading that measures it."""
        return self.horizon + self.analyser_delay

    def is_minor(self, input: Input) -> bool:
        """Whether the sensor goes on without it, for as long as it takes."""
        return input.doubt is not None and input.doubt.loss <= self.budget.worthless and input.kind == "tag"
