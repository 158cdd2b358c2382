"""A recipe's `[model]` table."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from softgauge_trainer.numerics.minimising import Tuner
from softgauge_trainer.settings.kinds import KINDS, Kind

Positive = Annotated[float, Meta(ge=1e-12, le=1e12)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Count = Annotated[int, Meta(ge=1, le=10_000)]


class ModelSettings(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A parameter that is given is obeyed. One left out is tuned, or takes its usual value."""

    kind: str = "auto"
    scaling: Literal["standard", "minmax"] = "standard"
    rows: Annotated[int, Meta(ge=5)] | None = None
    """The most rows to fit, evenly thinned."""

    tuner: Tuner = "pattern"
    particles: Annotated[int, Meta(ge=2, le=1000)] | None = None
    generations: Count | None = None
    bounds: dict[str, tuple[Positive, Positive]] = {}

    alpha: NonNegative | None = None
    components: Count | None = None
    C: Positive | None = None
    width: Positive | None = None
    epsilon: NonNegative | None = None
    compress: bool | None = None
    centres: Annotated[int, Meta(ge=1, le=12_000)] | None = None
    hidden: Annotated[int, Meta(ge=1, le=2000)] | None = None
    layers: Annotated[int, Meta(ge=1, le=10)] | None = None
    epochs: Count | None = None
    learning_rate: Annotated[float, Meta(gt=0, le=1)] | None = None
    drop_after: Count | None = None
    skip: bool | None = None
    averaging: bool | None = None
    trees: Count | None = None
    leaves: Annotated[int, Meta(ge=2, le=256)] | None = None
    neighbours: Annotated[int, Meta(ge=2, le=500)] | None = None
    clusters: Annotated[int, Meta(ge=1, le=256)] | None = None
    distance_weight: Annotated[float, Meta(ge=0, le=1)] | None = None
    capacity: Annotated[int, Meta(ge=2, le=100_000)] | None = None
    tune: Literal["cluster", "query"] | None = None
    similarity: Literal["learned", "paper"] | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"there is no model {self.kind!r}. Choose one of {', '.join(KINDS)}")
        own, searched = self.facts.parameters, self.facts.bounded
        for name in self.__struct_fields__:
            kinds = [kind for kind, facts in KINDS.items() if name in facts.parameters]
            if kinds and name not in own and getattr(self, name) is not None:
                raise ValueError(
                    f"{name!r} is not a parameter of the model {self.kind!r}. "
                    f"Remove it, or set kind to {' or '.join(kinds)}"
                )
        for name, (low, high) in self.bounds.items():
            if name not in searched:
                allowed = f"bounds for {', '.join(searched)}" if searched else "no bounds"
                raise ValueError(f"the model {self.kind!r} takes {allowed}. Remove those for {name!r}")
            if low >= high:
                raise ValueError(f"the bounds of {name!r} must be [low, high], with low below high")

    @property
    def facts(self) -> Kind:
        return KINDS[self.kind]

    def given(self) -> dict[str, Any]:
        """The model's parameters that have a value."""
        values = {name: getattr(self, name) for name in self.facts.parameters}
        return {name: value for name, value in values.items() if value is not None}
