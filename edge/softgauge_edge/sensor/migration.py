"""Descriptions of older formats, rewritten at load as today's. The file itself, and so its id, stays.

Format 1 had no error budget. Its inputs have no `doubt`, which today says that their effect is unknown, so
it needs no rewriting. Format 2 had a Mahalanobis envelope, one average sensitivity for each feature, and a
band within which an input was not to stay.
"""

import math
from typing import Any

import msgspec
import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import FORMAT, Feature, Positive, Relation, Scale, Sensor, Term

Description = dict[str, Any]
"""Decoded JSON, which nothing has checked yet."""

FEW_WITNESSES = 3


class _Envelope(msgspec.Struct):
    """`z P z <= limit`, with `z = (features - mean) / scale`. A tolerance is for one feature's residual."""

    features: tuple[Feature, ...]
    mean: tuple[float, ...]
    scale: tuple[Positive, ...]
    precision: tuple[tuple[float, ...], ...]
    limit: Positive
    tolerances: tuple[Positive | None, ...] = ()


def read_description(description: Description) -> Sensor:
    """`format` goes on saying what the file is."""
    if description["format"] < FORMAT:
        try:
            _size_doubts(description)
            _split_envelope(description)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"its metadata is damaged ({error!r})") from error
    return msgspec.convert(description, Sensor)


def _size_doubts(description: Description) -> None:
    """The average sensitivity becomes the least, so that no fault counts for less than it did."""
    if not (budget := description.get("budget")):
        for input in description["inputs"]:
            input.pop("doubt", None)
        return
    budget |= {"patient": True, "unknown": 20 * max(budget.get("worthless", 0), description["half_width"])}
    weights = budget["weights"]
    riding = (description.get("fallback") or {}).get("weights") or weights
    for input in description["inputs"]:
        if not (doubt := input.get("doubt")):
            continue
        mine = np.array([feature["input"] == input["name"] for feature in description["features"]])
        doubt["least_gain"] = max(float(np.dot(each, mine)) for each in (weights, riding))
        if stay := doubt.get("stay"):
            # Noise within the band makes steps of well under half of it.
            scale = Scale(lag=max(stay // 16, 1), floor=(doubt["band"] / 3) ** 2 / 4)
            doubt["scales"] = [msgspec.to_builtins(scale)]
        if leap := doubt.get("leap"):
            doubt["leaps"] = [max(leap, 2.5 * (size - doubt["wander"][0]) + leap) for size in doubt["wander"]]


def _split_envelope(description: Description) -> None:
    """Each input is regressed on all the others, and on two few that outlast the loss of any one."""
    if not description.get("envelope"):
        return
    envelope = msgspec.convert(description["envelope"], _Envelope)
    names, covariance = (
        [feature.input for feature in envelope.features],
        np.linalg.inv(envelope.precision).astype(np.float64),
    )
    # The others' own distances take up some of the limit, and more when they part together.
    common = math.sqrt(max(envelope.limit - len(names) + 1, envelope.limit / 2))
    inputs = {input["name"]: input for input in description["inputs"]}
    for at, tolerance in enumerate(envelope.tolerances or [None] * len(names)):
        likeness = np.abs(covariance[at]) / np.sqrt(covariance.diagonal())
        others = [other for other in np.argsort(-likeness).tolist() if other != at]
        choices = [others, others[: 2 * FEW_WITNESSES : 2], others[1 : 2 * FEW_WITNESSES : 2]]
        deviations = min(tolerance or math.inf, common)
        inputs[names[at]]["relations"] = [
            msgspec.to_builtins(_regression(envelope, covariance, at, chosen, deviations))
            for chosen in (choices if len(others) > 1 else choices[:1])
            if chosen
        ]


def _regression(
    envelope: _Envelope, covariance: Floats, judged: int, witnesses: list[int], deviations: float
) -> Relation:
    columns = [judged, *witnesses]
    mean, scale = np.array(envelope.mean)[columns], np.array(envelope.scale)[columns]
    precision = np.linalg.inv(covariance[np.ix_(columns, columns)])[0]
    weights = precision / precision[0] * scale[0] / scale
    return Relation(
        terms=tuple(
            Term(input=envelope.features[column].input, weights=(weight, 0, 0, 0))
            for column, weight in zip(columns, weights.tolist(), strict=True)
        ),
        intercept=-float(weights @ mean),
        limit=deviations * float(scale[0]) / math.sqrt(precision[0]),
    )
