"""From a simulated export to a Mosquitto subscriber, through node-opcua and the real gateway.

Time runs sixty times too fast. A sensor that passes a row counter through tells which row each tick saw, so a
busy machine cannot put the log and the gateway out of step.
"""

import dataclasses
import re
import time
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest

from softgauge_edge.settings.durations import parse_duration, to_ns
from softgauge_trainer.commands.train import KINDS
from softgauge_trainer.plant.server import next_slot
from softgauge_trainer.plant.timeline import HOUR, MINUTE
from softgauge_trainer.plant.unit import START, simulate_unit, table
from tests.peers import require, wait_for
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer
from tests.plant.examples import LINEAR, agreement, example, part, predict, received, train
from tests.sensors import linear_sensor

SPEED, PERIOD = 60, 0.5
WAITING = {"value": 0, "status": "BadWaitingForInitialData"}
JOBS = ["nox", "slurry-ph"]
O2 = {
    "target": "Flue gas O2",
    "inputs": ["Total coal", "Total air"],
    "lags": [0, 1],
    "test_share": 0.05,
    "refit": False,
    "data": [{"path": "dcs.csv"}],
}
KERNEL = {"rows": 100, "C": 10, "width": 3}
MODELS = {
    "svr": KERNEL | {"epsilon": 0.1},
    "kelm": KERNEL,
    "lssvm": KERNEL,
    "jit": KERNEL | {"epsilon": 0.1, "neighbours": 10, "clusters": 2},
    "lstm": {"layers": 1, "hidden": 4, "epochs": 3},
    "bp": {"hidden": 4, "epochs": 10, "alpha": 0.01},
    "trees": {"trees": 10},
}


def faster(value):
    """A recipe, or a part of one, with its durations shortened."""
    if isinstance(value, dict):
        return {key: faster(own) for key, own in value.items()}
    duration = isinstance(value, str) and re.fullmatch(r"\d+(s|min)", value)
    return f"{1000 * parse_duration(value) / SPEED:.0f}ms" if duration else value


def trained(history, folder):
    history = dataclasses.replace(history, times=START + (history.times - START) // SPEED)
    recipes = {job: faster(example(f"jobs/{job}") | LINEAR | {"period": "30s"}) for job in JOBS}
    for kind in KINDS:
        if kind != "lstm" or find_spec("torch"):
            recipes[kind] = O2 | {"model": {"kind": kind, **MODELS.get(kind, {})}}
    short = part(history, 0, 200 * PERIOD)
    return {
        name: train(recipe, history if name in JOBS else short, folder / name)[0]
        for name, recipe in recipes.items()
    }


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """Each sensor's published estimates beside those of `predict`, and how late each row was seen."""
    folder = tmp_path_factory.mktemp("chain")
    run = simulate_unit(5 * HOUR, SPEED * PERIOD, seed=3)
    sensors = trained(run, folder)
    # These rows hold a purge of the outlet analyser, and the start of a flush.
    rows = part(run, 27 * MINUTE, 47 * MINUTE).frame().drop("time").with_row_index("row")
    counter = linear_sensor(folder / "row.onnx", {"row": 1}, period=PERIOD, hold=0)
    with (
        Mosquitto(folder) as broker,
        Subscriber(broker, "plant/#") as scada,
        OpcuaServer(folder, dict.fromkeys(rows.columns, WAITING)) as server,
        Gateway(folder, server.endpoint, broker.url, sensors | {"row": counter}, rows.columns) as gateway,
    ):
        gateway.logged("Receiving from")
        wait_for(lambda: len(received(scada, "row")), "the first tick")
        written = []
        for row in rows.iter_rows(named=True):
            time.sleep(max(next_slot(PERIOD) / 1e9 - time.time(), 0))
            written.append(time.time_ns())
            server.set(row)
        wait_for(lambda: received(scada, "row")["value"][-1] == len(rows) - 1, "the last row")

    seen = received(scada, "row").select("time", row=pl.col("value").round().cast(pl.UInt32))
    log = seen.join(rows, on="row", how="left", maintain_order="left").drop("time")
    table(seen["time"].to_numpy(), log.cast(pl.Float64).fill_null(np.nan).to_dict()).write_parquet(
        folder / "served.parquet"
    )
    ticks = {
        name: agreement(received(scada, name), predict(path, folder / "served.parquet"))
        for name, path in sensors.items()
    }
    arrivals = seen.drop_nulls().unique("row", keep="first")
    return ticks, arrivals["time"].to_numpy() - np.take(written, arrivals["row"])


def test_a_row_is_seen_by_the_tick_after_it(chain):
    _, delays = chain
    assert 0 < np.median(delays) < to_ns(PERIOD)


@pytest.mark.parametrize("name", [*JOBS, *KINDS])
def test_the_subscriber_receives_what_predict_gives(chain, name):
    require(name in chain[0], "torch")
    ticks = chain[0][name]
    assert ticks["difference"].count() >= 35
    assert ticks["difference"].max() < 1e-3
    assert ticks["same_flag"].all()
    assert {"bad", "good"} <= set(ticks["quality"])


def test_the_purge_is_ridden_through_live(chain):
    assert chain[0]["nox"]["reason"].to_list().count("riding_through:Outlet NOx") >= 10
