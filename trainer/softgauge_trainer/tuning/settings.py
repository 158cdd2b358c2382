"""A recipe's `[model]` table."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Kind = Literal["auto", "linear", "pls", "svr", "kelm", "elm", "lssvm", "bp", "lstm", "trees", "jit"]
Tuner = Literal["pattern", "aco-pso", "pso-cg", "pso"]

Positive = Annotated[float, Meta(ge=1e-12, le=1e12)]
NonNegative = Annotated[float, Meta(ge=0, le=1e12)]
Count = Annotated[int, Meta(ge=1, le=10_000)]

PARAMETERS: dict[str, tuple[str, ...]] = {
    "auto": (),
    "linear": ("alpha",),
    "pls": ("components",),
    "svr": ("C", "width", "epsilon", "compress"),
    "kelm": ("C", "width", "centres"),
    "lssvm": ("C", "width", "centres"),
    "elm": ("C", "hidden"),
    "bp": ("alpha", "hidden", "epochs"),
    "lstm": ("hidden", "layers", "epochs", "learning_rate", "drop_after"),
    "trees": ("trees", "leaves", "learning_rate"),
    "jit": ("C", "width", "epsilon", "neighbours", "clusters", "distance_weight", "capacity", "tune"),
}
SEARCHED = ("C", "width", "epsilon", "alpha")


class ModelSettings(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A parameter that is given is obeyed. One left out is tuned, or takes its usual value."""

    kind: Kind = "auto"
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
    trees: Count | None = None
    leaves: Annotated[int, Meta(ge=2, le=256)] | None = None
    neighbours: Annotated[int, Meta(ge=2, le=500)] | None = None
    clusters: Annotated[int, Meta(ge=1, le=256)] | None = None
    distance_weight: Annotated[float, Meta(ge=0, le=1)] | None = None
    capacity: Annotated[int, Meta(ge=2, le=100_000)] | None = None
    tune: Literal["cluster", "query"] | None = None

    def __post_init__(self) -> None:
        own = PARAMETERS.get(self.kind)
        if own is None:
            raise ValueError(f"there is no model {self.kind!r}. Choose one of {', '.join(PARAMETERS)}")
        for name in self.__struct_fields__:
            kinds = [kind for kind, names in PARAMETERS.items() if name in names]
            if kinds and name not in own and getattr(self, name) is not None:
                raise ValueError(
                    f"{name!r} is not a parameter of the model {self.kind!r}. "
                    f"Remove it, or set kind to {' or '.join(kinds)}"
                )
        searched = [name for name in own if name in SEARCHED and self.kind != "jit"]
        for name, (low, high) in self.bounds.items():
            if name not in searched:
                allowed = f"bounds for {', '.join(searched)}" if searched else "no bounds"
                raise ValueError(f"the model {self.kind!r} takes {allowed}. Remove those for {name!r}")
            if low >= high:
                raise ValueError(f"the bounds of {name!r} must be [low, high], with low below high")

    def given(self) -> dict[str, Any]:
        """The model's parameters that have a value."""
        values = {name: getattr(self, name) for name in PARAMETERS[self.kind]}
        return {name: value for name, value in values.items() if value is not None}
