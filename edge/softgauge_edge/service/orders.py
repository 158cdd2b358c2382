"""How commands reach a running gateway: files in the state folder.

Whoever may write there may give orders, and no port has to be opened or guarded.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from softgauge_edge.disk.statedir import write_private
from softgauge_edge.errors import InputError

PATIENCE, WORKING = 20.0, 100.0

Action = Literal["flush", "reload", "trial", "reference", "show", "freeze", "unfreeze", "reset", "accept"]


class Order(Struct, frozen=True):
    action: Action
    sensors: tuple[str, ...] = ()
    """Empty for all that have a reference."""
    user: str = ""
    note: str = ""
    """For the audit log."""
    sampled: int = 0
    value: float | None = None
    """These two are of a reference. Without a value it is withdrawn."""


class StandingReply(Struct, frozen=True, kw_only=True):
    sensor: str
    unit: str
    correction: float
    limit: float
    frozen: bool
    alarm: bool
    applied: int
    last_time: str | None
    last_value: float | None


class Receipt(Struct, frozen=True):
    """What became of a reference."""

    verdict: str
    meaning: str
    value: float | None
    estimate: float | None
    step: float
    effective: bool


class CandidateNow(Struct, frozen=True):
    """A candidate with its latest estimate."""

    model: str
    quality: str
    reason: str


class Reply(Struct, frozen=True):
    standings: tuple[StandingReply, ...] = ()
    refusal: str = ""
    receipt: Receipt | None = None
    again_at: int = 0
    """For a reference whose tick has not run yet: when it will have."""
    trial: CandidateNow | None = None


Answer = Callable[[Reply], None]


def send(state_dir: Path, order: Order) -> Reply:
    path = state_dir / "orders" / f"{time.time_ns()}-{os.getpid()}.order"
    reply, deadline = path.with_suffix(".reply"), time.monotonic() + PATIENCE
    write_private(path, msgspec.json.encode(order))
    try:
        while not reply.exists():
            # An order that has been taken up may have a long stretch of the journal to go through.
            if time.monotonic() > deadline + (0 if path.exists() else WORKING):
                raise InputError(
                    f"The gateway on {state_dir} did not answer in time. "
                    "Its log says whether the order was carried out."
                )
            time.sleep(0.05)
        return msgspec.json.decode(reply.read_bytes(), type=Reply)
    finally:
        path.unlink(missing_ok=True)
        reply.unlink(missing_ok=True)


def serve(state_dir: Path, carry_out: Callable[[Order, Answer], None]) -> None:
    """Answer the orders that are waiting. One whose sender has given up on it is thrown away."""
    names = []
    with suppress(OSError):  # Not `glob`, which would be a twentieth of a small gateway's work.
        names = os.listdir(f"{state_dir}/orders")  # noqa: PTH208
    for path in sorted(state_dir / "orders" / name for name in names if name.endswith(".order")):
        with suppress(OSError, msgspec.DecodeError):
            data, age = path.read_bytes(), time.time() - path.stat().st_mtime
            path.unlink()
            if age < PATIENCE:
                carry_out(msgspec.json.decode(data, type=Order), partial(_answer, path))


def _answer(order: Path, reply: Reply) -> None:
    with suppress(InputError):  # The disk is full, and its sender will give up.
        write_private(order.with_suffix(".reply"), msgspec.json.encode(reply))
