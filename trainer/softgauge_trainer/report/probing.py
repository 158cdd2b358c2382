"""What training learns from the fitted model, worked out from a sensor file's graph and new data."""

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.inference import Model
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.dataset import Labels
from softgauge_trainer.preparation.rows import MOST_CELLS, Rows
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.training.effects import Effect, effects

FEWEST_ROWS = 10
STRETCHES = 5


class _Graph(Model):
    def predict(self, X: Floats) -> Floats:
        return self(X)["value"]


def probe(
    sensor: SensorFile, signals: Signals, labels: Labels, timing: Timing
) -> tuple[dict[str, Floats], list[Effect]]:
    """The baselines `unaided` and `linear` for each label, and the effects, where the data allows."""
    spec, graph = sensor.spec, _Graph(sensor.session, sensor.spec)
    names = dict.fromkeys(feature.input for feature in spec.features if feature.input != spec.target)
    features = [*spec.features, *(Feature(input=name) for name in names)]
    places = evenly(len(labels), MOST_CELLS // len(features))
    table = signals.features(features, labels.ticks[places], timing.window)
    whole = np.isfinite(table).all(axis=1)
    places, (X, present) = places[whole], np.hsplit(table[whole], [len(spec.features)])
    rows, found = Rows(spec.features, labels.ticks[places], X, labels.values[places]), {}
    if len(rows) and (spec.fallback or spec.reference):
        found["unaided"] = graph(X)["fallback" if spec.fallback else "value"]
    enough = len(rows) >= FEWEST_ROWS and np.ptp(rows.y) > 0
    if enough and names:
        linear = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-3, 3, 7)))
        found["linear"] = cross_val_predict(linear, present, rows.y, cv=STRETCHES)
    baselines = {name: np.full(len(labels), np.nan) for name in found}
    for name, values in found.items():
        baselines[name][places] = values
    return baselines, effects(graph, rows) if enough else []
