"""Running the engine on columns of numbers."""

from itertools import pairwise

import numpy as np

from softgauge_edge.engine.core import Binding, Engine, Estimates
from softgauge_edge.engine.grid import Block
from softgauge_edge.sensor.file import open_sensor
from tests.sensors import linear_graph

TAGS = ("a", "b", "c", "flag", "y", "d")
COLUMNS = {tag: column for column, tag in enumerate(TAGS)}
nan = np.nan


def bind(weights, name="s", held=False, **fields):
    return Binding(name, open_sensor(linear_graph(weights, **fields), name), COLUMNS, COLUMNS, held)


def block(first=0, doubtful=(), **tags):
    columns = np.broadcast_arrays(*(np.asarray(tags.get(tag, nan), dtype=float) for tag in TAGS))
    values = np.column_stack(columns)
    return Block(first, values, np.broadcast_to(np.isin(TAGS, doubtful), values.shape))


def run(binding, **tags):
    return Engine([binding], 0).run(block(**tags))


def in_chunks(engine, whole, cuts):
    edges = sorted({0, *cuts, len(whole)})
    return Estimates.join([engine.run(whole.part(*span)) for span in pairwise(edges)])


def reasons(estimates, sensor=0):
    return [estimates.reasons[number] or "ok" for number in estimates.reason[:, sensor]]
