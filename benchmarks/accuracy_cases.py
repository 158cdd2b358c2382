"""Cases on which to develop the default model, so that no test part of a scored case is ever looked at."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from softgauge_trainer.plant.timeline import DAY
from softgauge_trainer.plant.unit import simulate_unit


@dataclass
class Case:
    name: str
    table: pl.DataFrame
    """A row a minute, with the target in the column `y`."""
    every: int
    delay: int
    """Of references on the lab track, in rows."""

    @property
    def split(self) -> int:
        return int(0.65 * len(self.table))


def recut(folder: Path) -> Iterator[Case]:
    """The training part of each real case: whole, thinned, cut short, and with inputs as targets."""
    for name, case in json.loads((folder / "cases.json").read_text()).items():
        table = pl.read_csv(folder / f"{name}.csv", infer_schema_length=None).drop("time")
        table = table[: case["train_rows"]].cast(pl.Float64).rename({case["target"]: "y"})
        every, delay = case["reference_every_rows"], case["reference_delay_rows"]
        yield Case(name, table[-12_000:], every, delay)
        yield Case(f"{name} short", table[-950::5], 5, 1)
        yield Case(f"{name} early", table[: min(len(table) * 2 // 3, 5000)], every, delay)
        inputs = table[-4000:].drop("y")
        lively = [tag for tag in inputs.columns if inputs[tag].n_unique() > 200]
        # A tag that another repeats would be no task.
        likeness = np.abs(np.corrcoef(inputs[lively].drop_nulls().to_numpy().T) - np.eye(len(lively)))
        lively = [tag for tag, row in zip(lively, likeness, strict=True) if row.max() < 0.97]
        for number, (place, rows) in enumerate([(0.3, 4000), (0.6, 1200), (0.9, 400)], 1):
            other = inputs[:rows].rename({lively[int(place * len(lively))]: "y"})
            yield Case(f"{name} other {number}", other, min(every, rows // 80), min(delay, 2))


def simulated() -> Iterator[Case]:
    frame = simulate_unit(5 * DAY, 60, seed=3).frame().drop("time")
    frame = frame.drop(tag for tag in frame.columns if "purge" in tag or "flush" in tag).cast(pl.Float64)
    clean = simulate_unit(5 * DAY, 60, seed=3).truth
    noise = np.random.default_rng(0).normal(size=len(frame))
    for target, twin in {"Outlet NOx": "Outlet NOx", "Flue gas O2": " O2", "Slurry pH A": "pH"}.items():
        y = clean[target] + 0.05 * clean[target].std() * noise
        table = frame.drop(tag for tag in frame.columns if twin in tag or tag.startswith("O2"))
        yield Case(f"simulated {target}", table.with_columns(y=y)[-5000:], 30, 5)


def synthetic() -> Iterator[Case]:
    """Processes of known form: steps or smooth inputs, dead times, curves, drift and idle tags."""
    forms = {
        "tiny linear": (180, 5, 3, 0.6, 2, 0.0, 0.1, 0.2),
        "one input": (300, 1, 1, 0.9, 5, 0.0, 0.2, 0.05),
        "small wide": (260, 24, 4, 0.8, 0, 0.3, 0.2, 0.3),
        "white inputs": (2500, 5, 4, 0.0, 25, 0.3, 0.0, 0.1),
        "slow curved": (6000, 4, 3, 0.98, 40, 1.0, 0.05, 0.05),
        "static curved": (4000, 8, 5, 0.0, 0, 1.0, 0.0, 0.15),
        "noisy drifting": (1500, 12, 4, 0.95, 8, 0.3, 0.6, 0.5),
        "small curved": (500, 4, 3, 0.85, 4, 1.0, 0.1, 0.1),
    }
    for seed, (name, (rows, tags, true, smooth, slow, curve, drift, noise)) in enumerate(forms.items()):
        random = np.random.default_rng(seed)

        def wander(keep: float, columns: int, random=random, rows=rows) -> np.ndarray:
            values = lfilter([1], [1, -keep], random.normal(size=(rows + 300, columns)), axis=0)
            return (values - values.mean(axis=0)) / values.std(axis=0)

        X = wander(smooth, tags) + 0.6 * wander(smooth, 1)
        effects = []
        for column in X.T[:true]:
            keep = np.exp(-1 / max(slow * random.uniform(0.2, 1), 1e-3))
            effect = lfilter(np.r_[np.zeros(random.integers(slow + 1)), 1 - keep], [1, -keep], column)
            effects.append(effect / effect.std() * random.uniform(0.4, 1) * random.choice([-1, 1]))
        y = sum(effects) + curve * (effects[0] * effects[-1] + np.tanh(2 * effects[0] + 1))
        y = y / y.std() + drift * wander(0.98, 1)[:, 0] + noise * wander(0.3, 1)[:, 0]
        X += 0.03 * random.normal(size=X.shape)
        yield Case(name, pl.DataFrame(X).with_columns(y=y)[300:], 5 if rows < 1000 else 20, 2)
