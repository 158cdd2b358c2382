"""What a selection is told, and what it answers."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class SelectionSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A recipe's `[selection]` table."""

    method: Literal["ipmi", "pmi", "mi"] = "ipmi"
    slope: Literal["local", "distant"] = "local"
    """Which observations give IPMI its slopes. The paper's is `distant`."""
    stop: Literal["evidence", "aic"] = "evidence"
    """The papers' is `aic`: one candidate a step, a penalty of 2, and no second thoughts."""
    max_inputs: Annotated[int, Meta(ge=1, le=1000)] | None = None
    """When left out: 20 for IPMI and PMI, and no limit for screening."""
    min_share: Annotated[float, Meta(ge=0, le=1)] = 0.05
    """Screening keeps a candidate with at least this share of the best one's information beyond chance."""
    rows: Annotated[int, Meta(ge=50, le=20_000)] = 2000
    """IPMI and PMI fit on at most this many rows, spread over the data."""


class Step(Struct, frozen=True):
    """One line of a trace. An input needs a `gain` above `penalty`, and must lower the error."""

    action: Literal["add", "drop", "reject"]
    name: str
    information: float
    """In nats, with what was unexplained before this step."""
    gain: float
    """Its evidence; with AIC, the fall in `n log var(residual)`; in screening, its information."""
    penalty: float
    rmse: float | None = None
    """Of the residual after this step, or had a rejected input been taken, in the target's unit."""


class Selection(Struct, frozen=True):
    selected: tuple[str, ...]
    """In the order of their choice. Empty when no candidate tells anything about the target."""
    trace: tuple[Step, ...]
    skipped: dict[str, str] = {}
    """Why each candidate that could not be judged was left out."""
