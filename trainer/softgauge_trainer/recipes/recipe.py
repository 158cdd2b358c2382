"""A recipe: everything that an engineer can say about a sensor. What is left out, the trainer chooses."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.spec import MAX_LAG, MAX_MEDIAN, NonNegative, Positive
from softgauge_edge.settings.tomlfile import Duration, Moment
from softgauge_trainer.history import Omission, Source
from softgauge_trainer.settings.model import ModelSettings
from softgauge_trainer.settings.selection import SelectionSettings

Lags = Annotated[tuple[Annotated[int, Meta(ge=0, le=MAX_LAG)], ...], Meta(max_length=1000)]
MemberKind = Literal["mean", "dynamic", "signed", "kernel", "trees"]
Median = Annotated[int, Meta(ge=1, le=MAX_MEDIAN)]


class RecipeTable(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Filter(RecipeTable, frozen=True, kw_only=True):
    time_constant: Duration
    lag: Annotated[int, Meta(ge=0, le=MAX_LAG)] = 0


class TagRules(RecipeTable, frozen=True, kw_only=True):
    """`[tags.NAME]`, for an input, a probe or the target. `expression` or `probes` makes NAME a new tag."""

    expression: str | None = None
    probes: tuple[str, ...] = ()
    disagreement: Positive | None = None

    valid_when: str | None = None
    settle: Duration | None = None
    floor: float | None = None
    ceiling: float | None = None
    frozen: Duration | None = None
    find_faults: bool = True
    analyser: bool | None = None
    ride_through: Duration | None = None

    median: Median | None = None
    dead_time: Duration | None = None
    lags: Lags | None = None
    filters: tuple[Filter, ...] | None = None
    sign: Literal["+", "-"] | None = None
    setpoint: str | None = None
    automatic: str | None = None
    gain: float | None = None

    def __post_init__(self) -> None:
        if (self.setpoint or self.automatic or self.gain is not None) and not self.sign:
            raise ValueError("`setpoint`, `automatic` and `gain` are for an input with a `sign`. Add one")
        if self.gain is not None and not 0 < self.gain * float(f"{self.sign}1") < float("inf"):
            side = "below" if self.sign == "-" else "above"
            raise ValueError(f"`gain` must be a finite number with the `sign` {self.sign}, so {side} 0")


class ReferenceSettings(RecipeTable, frozen=True, kw_only=True):
    every: Duration | None = None
    delay: Duration | None = None
    window: Duration | None = None
    limit: NonNegative | None = None
    drift: Positive | None = None
    accuracy: NonNegative | None = None


class SteadySettings(RecipeTable, frozen=True, kw_only=True):
    tag: str
    window: Duration
    limit: NonNegative | None = None
    stretch: tuple[datetime, datetime] | None = None


class Scope(RecipeTable, frozen=True, kw_only=True):
    """The part of a sensor's features that a model in the blend sees. By default, all of them."""

    inputs: tuple[str, ...] | None = None
    reach: Annotated[int, Meta(ge=0)] | None = None
    """Periods beyond each input's first lag."""
    strongest: bool = False
    """Only the one lag or filter of each input that explains most."""
    ratios: bool = False
    """Also the few ratios and products of two inputs that explain most."""


class Member(Scope, frozen=True, kw_only=True):
    """`[[blend]]`: one model in the blend that `kind = "auto"` chose."""

    kind: MemberKind
    weight: NonNegative
    drift: NonNegative = 0
    """Errors slower than this many training rows are taken for drift, and not explained by the inputs."""


class Recipe(RecipeTable, frozen=True, kw_only=True):
    target: str
    output: Path | None = None
    unit: str | None = None
    period: Duration | None = None
    aggregate: Literal["last", "mean"] = "last"
    hold: Duration | None = None
    horizon: Duration | None = None
    analyser_delay: Duration | None = None

    inputs: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    watch: tuple[str, ...] | None = None
    secondary: str | None = None
    states: tuple[str, ...] = ()
    running: str | None = None

    median: Median | None = None
    lags: Lags | None = None
    target_lags: Lags = ()
    longest_dead_time: Duration | None = None
    outliers: Literal["3sigma", "boxplot"] | None = None

    minimum: float | None = None
    maximum: float | None = None
    tolerance: Annotated[float, Meta(gt=0, le=1e300)] | None = None
    emissions: bool | None = None

    test_share: Annotated[float, Meta(gt=0, le=0.9)] = 0.2
    train_rows: Annotated[int, Meta(ge=1)] | None = None
    refit: bool = True
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0

    start: Moment | None = field(default=None, name="from")
    end: Moment | None = field(default=None, name="to")
    data: tuple[Source, ...] = ()
    omit: tuple[Omission, ...] = ()
    reference: ReferenceSettings = ReferenceSettings()
    steady: SteadySettings | None = None
    selection: SelectionSettings | None = None
    model: ModelSettings = ModelSettings()
    blend: tuple[Member, ...] = ()
    tags: dict[str, TagRules] = {}

    @property
    def finds_inputs(self) -> bool:
        """Whether the default search chooses them."""
        return self.inputs is None and not self.selection

    @property
    def signs(self) -> dict[str, float]:
        """+1 or -1 for each input whose sign of effect is declared."""
        return {name: float(f"{rules.sign}1") for name, rules in self.tags.items() if rules.sign}


def sources_of(recipe: Recipe, name: str) -> list[str]:
    """The tags in the data whose values make up a name in the recipe."""
    members = recipe.tags.get(name, TagRules()).probes or [name]
    texts = {member: recipe.tags.get(member, TagRules()).expression for member in members}
    return [tag for member, text in texts.items() for tag in (Expression(text).tags if text else [member])]
