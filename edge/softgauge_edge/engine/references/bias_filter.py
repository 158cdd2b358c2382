"""The Kalman filter that learns a model's error. Leading axes are a batch: sensors, or settings on trial.

The error is `h . w + noise`, and each weight in `w` is an Ornstein-Uhlenbeck process about zero. The first is
the lasting bias. The last is the error of the present excursion: its variance is the excursion's doubt, so it
takes up what references say then, and is gone when the excursion is. What a false input does to a model
changes with the operating point, so a part of that weight is in doubt again once the plant has moved.

Three standard parts sit on the filter. A *gate* holds back an implausible reference until the next ones agree
with it, and Huber's weight limits what a startling one teaches. An *EWMA* of the innovations frees the
lasting bias when they keep to one side. One *latch*, the alarm, stands while the two sides are apart.

The interval is scaled by adaptive conformal inference: each reference outside it widens it, and each inside
narrows it a little, until the share outside is right.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.spec import CONFIDENCE, NORMAL_90, Correction

Records = NDArray[Any]
"""An array with named fields."""

NEVER = -(10**15)
ABSURD = 1e18
"""No reference is this large. The squares of larger ones would overflow."""
ROBUST = 3.0
"""An innovation beyond this many standard deviations moves the weights no further than one at it (Huber).
What the update leaves of it stays in the error budget until the next reference."""
IMPLAUSIBLE = 6.0
"""Beyond this many, it needs confirming by the next ones."""
SCALE_LIMITS = (0.3, 20.0)
HARD = 4.0
"""A moment is hard if it adds this many times the filter's own variance."""
EWMA_PACE = 0.1
EWMA_LIMIT = 1.5 * math.sqrt(EWMA_PACE / (2 - EWMA_PACE))
"""One and a half standard deviations of the EWMA of independent innovations."""
EXCUSED = 4.0
"""Standard deviations of a hard moment's own error that raise no alarm."""
LEAP_CALM = 10
"""After a leap that has not been taken back, the alarm needs this many times as long to clear."""
BACK, WANDERED = 1 / 3, 3.0
"""A leap is forgotten once the correction keeps less than this share of it. If the instrument alone leapt,
the correction must also be further from it than the model's own error wanders, in standard deviations."""
EXCURSION_GAPS = 30
"""The time constant of an excursion's error, in gaps between references."""
CHANGEABLE = 1 / 3
"""Of an excursion's error: its standard deviation from one operating point to another."""
GATE = ["strikes", "innovation", "unexplained", "leap"]
"""The fields of the state that tell of a reference which is held back."""
DISPUTES = ("alarm", "leapt", "parted", "strikes", "unexplained")
"""Those that tell of a dispute between the references and the model."""


class Habits(NamedTuple):
    pace: float
    """Of the conformal scale."""
    confirmations: int
    """Further references that an implausible one needs."""
    calm: int
    """References in a row that must agree with the model before the alarm clears."""
    instrument: bool
    """It can be knocked or wrongly calibrated, so a leap of its own stays in doubt."""


HABITS = {
    # An analyser's readings are many, and its spikes can span a few of them.
    "analyser": Habits(0.03, 3, 30, True),
    "laboratory": Habits(0.15, 1, 2, False),
    # The next check may be months away, so each is believed as it comes, if a correction can reach it.
    "check": Habits(0.15, 0, 1, False),
}


def _floats(*names: str) -> list[Any]:
    return [(name, "<f8") for name in names]


@cache
def settings_type(size: int) -> np.dtype[Any]:
    numbers = _floats(
        "noise",
        "limit",
        "drift",
        "quantile",
        "innovation_quantile",
        "trend",
        "accepted",
        "memory",
        *Habits._fields,
    )
    return np.dtype([("variances", "<f8", size), ("rates", "<f8", size), ("void", "<i8", 2), *numbers])


@cache
def state_type(size: int) -> np.dtype[Any]:
    return np.dtype(
        [
            ("tick", "<i8"),  # Of the estimate that the latest reference measured.
            ("weights", "<f8", size),
            ("covariance", "<f8", (size, size)),
            ("excursion", "<f8"),  # Its standard deviation then.
            ("scale", "<f8"),  # How much wider than in training the interval has had to become.
            ("ewma", "<f8"),  # Of the innovations, in standard deviations.
            ("innovation", "<f8"),  # The latest, in the target's unit.
            ("unexplained", "<f8"),  # What is left of it, if it was startling.
            ("strikes", "<i8"),  # Implausible references in a row.
            ("leap", "<f8"),  # One if they began with a leap of the reference that the model did not make.
            ("leapt", "<f8"),  # The sum of such leaps that were confirmed, until it is taken back.
            ("parted", "<f8"),  # Likewise, where nothing shows which side has leapt.
            ("alarm", "<i8"),  # How many references must yet agree with the model to clear it.
            ("taken", "<i8"),  # References applied. The rest are of the latest of those.
            ("heard", "<i8"),
            ("time", "<i8"),
            *_floats("reading", "estimate"),
        ]
    )


@cache
def sample_type(size: int, features: int = 0) -> np.dtype[Any]:
    """What the engine saw at a tick. A reference is a sample with a `reading`."""
    return np.dtype(
        [
            ("tick", "<i8"),
            *_floats("estimate", "reading", "published"),
            ("half_width", "<f4"),
            ("noise", "<f4"),  # The variance that this point adds to the model's own error.
            ("fault", "<f4"),  # The standard deviation that faulty inputs add,
            ("excursion", "<f4"),  # and that excursions do.
            ("lasted", "<i4"),  # Ticks since there was no excursion.
            ("allowed", "<i4"),  # A reference could be valid.
            ("h", "<f4", size),
            ("features", "<f8", (features,)),  # For a just-in-time library to learn from.
        ],
        align=True,
    )


def settings_of(correction: Correction, kind: str, gap: float, memory: float = 0.0) -> Records:
    """`kind` is a key of `HABITS`, and `gap` the usual ticks from one sample until the next is known.

    The plant keeps its operating point for about `memory` ticks, if that is known.
    """
    settings = np.zeros((), settings_type(len(correction.variances) + 1))
    settings["variances"] = (*correction.variances, 0)
    settings["memory"] = memory or math.inf
    settings["rates"] = 1 / np.array([*correction.time_constants, EXCURSION_GAPS * gap])
    for name in ("noise", "limit", "drift", "quantile", "innovation_quantile", "trend"):
        settings[name] = getattr(correction, name)
    for name, habit in HABITS[kind]._asdict().items():
        settings[name] = habit
    if correction.calm:
        settings["calm"], settings["instrument"] = correction.calm, True
    return settings


def prior(settings: Records, checked: int | None = None, known: Sequence[int] = ()) -> Records:
    """The state before any reference. The weights at `known` were zero at the tick `checked`."""
    variances = settings["variances"].copy()
    state = np.zeros(settings.shape, state_type(variances.shape[-1]))
    state["tick"], state["heard"], state["scale"] = NEVER if checked is None else checked, NEVER, 1
    state["time"], variances[..., list(known)] = NEVER, 0
    np.einsum("...ii->...i", state["covariance"])[...] = variances
    return state


def ticks_between(settings: Records, earlier: Ints, later: Ints) -> Ints:
    """Without those from the start to the stop of the `void`, which only a wrong clock had counted."""
    ticks = later - earlier
    if np.count_nonzero(settings["void"]):
        start, stop = settings["void"][..., 0], settings["void"][..., 1]
        ticks = ticks - (np.clip(later, start, stop) - np.clip(earlier, start, stop))
    return np.maximum(ticks, 0)


def predict(settings: Records, state: Records, sample: Records) -> tuple[Floats, Floats]:
    """The share of each weight that lasts until the sample's tick, and the variance that it gains."""
    elapsed = ticks_between(settings, state["tick"], sample["tick"])
    decay = np.exp(elapsed[..., None] * -settings["rates"])
    wander = settings["variances"] * (1 - decay * decay)
    wander[..., 0] += (settings["trend"] * elapsed) ** 2
    if np.count_nonzero(size := sample["excursion"].astype(np.float64)):
        seen = state["excursion"]
        decay[..., -1] *= np.minimum(size / np.maximum(seen, 1e-300), 1) * (sample["lasted"] > elapsed)
        wander[..., -1] = np.maximum(size**2 - (decay[..., -1] * seen) ** 2, 0)
        wander[..., -1] += _changed(settings, state, sample) ** 2
    else:
        decay[..., -1] = 0
    return decay, wander


def _changed(settings: Records, state: Records, sample: Records) -> Floats:
    """How far the error that references have found in this excursion may have moved since."""
    elapsed = ticks_between(settings, state["tick"], sample["tick"])
    found = np.abs(state["weights"][..., -1]) * (sample["lasted"] > elapsed)
    moved = np.sqrt(1 - np.exp(-elapsed / settings["memory"]))
    return np.minimum(CHANGEABLE * found * moved, sample["excursion"])


class Forecast(NamedTuple):
    correction: Floats
    """Before it is held to the limit."""
    variance: Floats
    """Of the error that is left, without the excursion's `unsettled` part."""
    unsettled: Floats
    """How much the excursion has grown, or its error may have changed, since a reference last saw it."""
    aged: Floats
    """The variance that has been gained since the last check."""


def forecast(settings: Records, state: Records, sample: Records) -> Forecast:
    decay, wander = predict(settings, state, sample)
    h = sample["h"].astype(np.float64)
    faded, gained = h * decay, np.vecdot((h * h)[..., :-1], wander[..., :-1])
    kept = np.vecdot(faded, np.vecdot(state["covariance"], faded[..., None, :]))
    variance = kept + gained + settings["noise"] + sample["noise"]
    # The lasting bias fades for want of references, though nothing says that it has gone.
    lapsed = (state["weights"][..., 0] * (1 - decay[..., 0])) ** 2
    correction = np.vecdot(faded, state["weights"]) + settings["accepted"]
    unsettled = np.maximum(sample["excursion"] - decay[..., -1] * state["excursion"], 0)
    if np.count_nonzero(sample["excursion"]):
        unsettled = np.minimum(np.hypot(unsettled, _changed(settings, state, sample)), sample["excursion"])
    return Forecast(correction, variance + lapsed, unsettled, gained + lapsed)


def update(settings: Records, state: Records, sample: Records) -> Floats:
    """Learns from one reference for each filter, in place. The caller stamps `time`.

    Returns the innovations' sizes, in standard deviations.
    """
    decay, wander = predict(settings, state, sample)
    weights, covariance, scale = state["weights"], state["covariance"], state["scale"]
    weights *= decay
    covariance *= decay[..., :, None] * decay[..., None, :]
    np.einsum("...ii->...i", covariance)[...] += wander
    h, error = sample["h"].astype(np.float64), sample["reading"] - sample["estimate"] - settings["accepted"]
    link = np.vecdot(covariance, h[..., None, :])
    variance = np.vecdot(link, h) + settings["noise"] + np.square(sample["fault"])
    # A doubtful operating point excuses a large innovation, but is where the filter has most to learn.
    innovation, expected = error - np.vecdot(weights, h), (variance + sample["noise"]) * scale * scale
    score, usual = np.abs(innovation) / np.sqrt(expected), sample["noise"] < HARD * variance

    ewma = state["ewma"] + EWMA_PACE * (np.copysign(np.minimum(score, ROBUST), innovation) - state["ewma"])
    freed, taken = np.maximum(ewma * ewma - EWMA_LIMIT**2, 0) * expected, None
    if startled := np.count_nonzero((score > ROBUST) | (state["strikes"] > 0)):
        implausible, taken = _gate(settings, state, sample, innovation, score)
        # A jump that has been confirmed goes wholly into the lasting bias.
        ewma, freed = (
            np.where(implausible, state["ewma"], ewma),
            np.where(implausible, innovation**2 * taken, freed),
        )
    else:
        state["unexplained"] = 0
    covariance[..., 0, 0] += freed
    link[..., 0] += freed
    variance += freed
    if taken is not None:
        huber = np.maximum(np.abs(innovation) / np.sqrt(expected + freed * scale**2) / ROBUST, 1)
        variance = np.where(taken, variance * huber, np.inf)
    gain = link / variance[..., None]
    weights += gain * innovation[..., None]
    covariance -= gain[..., :, None] * link[..., None, :]

    correction = np.vecdot(weights, h)
    if startled:
        startling = (score > ROBUST * _heaviness(settings)) | (state["strikes"] > 0)
        left = np.abs(error - correction) * startling
        # A check is believed, so there it is the model's side that is left over.
        state["unexplained"] = np.where(
            settings["confirmations"], left, np.abs(innovation) * (score > IMPLAUSIBLE)
        )
    adapt_scale(settings, state, missed=score > settings["innovation_quantile"], usual=usual)
    state["tick"], state["excursion"] = sample["tick"], sample["excursion"]
    state["ewma"], state["innovation"] = ewma, innovation
    _latch(settings, state, correction - weights[..., -1] + settings["accepted"], sample["noise"], taken)
    state["taken"] += 1 if taken is None else taken
    for mine, its in (("heard", "tick"), ("reading", "reading"), ("estimate", "estimate")):
        state[mine] = sample[its] if taken is None else np.where(taken, sample[its], state[mine])
    return score


def adapt_scale(settings: Records, state: Records, missed: Bools | bool, usual: Bools | bool = True) -> None:
    """To be inside the wide interval of a hard moment says nothing of the `usual` ones."""
    widening = np.exp(settings["pace"] * (missed - (1 - CONFIDENCE) * (usual | missed)))
    state["scale"] = np.minimum(np.maximum(state["scale"] * widening, SCALE_LIMITS[0]), SCALE_LIMITS[1])


def clear_alarm(state: Records) -> None:
    """Forgets every dispute between the references and the model."""
    for field in (*DISPUTES, "ewma"):
        state[field] = 0


def _heaviness(settings: Records) -> Floats:
    return np.maximum(settings["innovation_quantile"] / NORMAL_90, 1)


def _gate(
    settings: Records, state: Records, sample: Records, innovation: Floats, score: Floats
) -> tuple[Bools, Bools]:
    """Which references are implausible, and which are taken. Counts the strikes."""
    needed, strikes = settings["confirmations"], state["strikes"]
    believed = (needed == 0) & (np.abs(innovation) <= settings["limit"])
    implausible = score > np.where(believed, ROBUST, IMPLAUSIBLE * _heaviness(settings))
    like_the_last = np.abs(innovation - state["innovation"]) < np.abs(innovation) / 2
    # The variance grows while references are held back, which must not let a leap in unmarked.
    implausible |= (strikes > 0) & like_the_last & (settings["instrument"] > 0)
    confirmed = implausible & (believed | ((strikes >= needed) & like_the_last))

    reading_moved, model_moved = (np.abs(sample[field] - state[field]) for field in ("reading", "estimate"))
    leapt_alone = (reading_moved > 2 * model_moved) & (settings["instrument"] > 0) & (state["taken"] > 0)
    state["leap"] = np.where(strikes > 0, state["leap"], leapt_alone)
    # A leap back ends the matter, whoever seems to have made it.
    taken_back = np.abs(state["leapt"] + state["parted"] + innovation) < np.abs(innovation) / 2
    either = (state["leap"] == 0) & (needed > 0) & (state["taken"] > 0)
    for field, grows in (("leapt", state["leap"]), ("parted", either)):
        total = np.where(taken_back, 0, state[field] + innovation * grows)
        state[field] = np.where(confirmed, total, state[field])

    taken = confirmed | ~implausible
    state["strikes"] = np.where(taken, 0, strikes + 1)
    return implausible, taken


def beyond_accepted(settings: Records, correction: Floats) -> Floats:
    """How far a correction is outside the span from none to the one that the engineer has accepted."""
    half = settings["accepted"] / 2
    return np.maximum(np.abs(correction - half) - np.abs(half), 0)


def _latch(settings: Records, state: Records, correction: Floats, noise: Floats, taken: Any) -> None:
    """The alarm rises at `drift`, and falls once enough references in a row are within half of that.

    After a leap of the reference alone, it rises at that half. It is higher where the model is known to err.
    """
    gap = beyond_accepted(settings, correction) / np.sqrt(settings["drift"] ** 2 + EXCUSED**2 * noise)
    alarm = state["alarm"]
    wary = (alarm > 0) | (state["leapt"] != 0)
    if not np.count_nonzero((gap > 1) | wary | (state["parted"] != 0)):
        return
    for field, wander in (("leapt", WANDERED * np.sqrt(settings["variances"][..., 0])), ("parted", 0)):
        size, kept = np.abs(state[field]), (correction - settings["accepted"]) * np.sign(state[field])
        state[field] *= kept > np.minimum(BACK * size, size - wander)
    apart = gap > np.where(wary, 0.5, 1)
    calm = settings["calm"] * np.where(state["leapt"] != 0, LEAP_CALM, 1)
    still_needed = np.where(apart, calm, np.clip(alarm - 1, 0, calm))
    state["alarm"] = still_needed if taken is None else np.where(taken, still_needed, alarm)
