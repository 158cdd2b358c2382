"""How long each input's buffers need after a start, before what they still lack no longer matters."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from softgauge_edge.engine.inputs import refill_ticks
from softgauge_edge.sensor.spec import Input
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.training.effects import OPERATING_POINTS

SHORT = 30
"""Ticks. Buffers up to this long are always waited for."""
HARMLESS = 0.25
"""Of the model's error. In quadrature it adds 3 %."""


def with_refill(input: Input, model: Any, rows: Rows, error: float) -> Input:
    """A faint effect that lasts for hours would otherwise keep every estimate uncertain for as long."""
    mine = np.flatnonzero([feature.input == input.name for feature in rows.features])
    needs = np.array([refill_ticks(rows.features[column], input.median) for column in mine])
    waits = np.unique(needs.clip(min=SHORT))[:-1]
    if not len(waits):
        return input
    points = rows.X[evenly(len(rows), OPERATING_POINTS)]
    own, ranked = model.predict(points), mine[np.argsort(needs)]
    for wait in waits[::-1].tolist():
        # Until they have filled, features show the input as it was at the start.
        filled, guessed = int((needs <= wait).sum()), points.copy()
        guessed[:, ranked[filled:]] = points[:, ranked[filled - 1], None]
        if not filled or rmse(model.predict(guessed) - own) > HARMLESS * error:
            break
        input = replace(input, refill=wait)
    return input
