"""One sensor of a simulated duct through its life, by the commands of docs/maintenance.md.

A row passes in 40 ms. The server, which keeps no history, also serves the true value, and the record
keeps that beside each tick, so a busy machine cannot put the two out of step. Transfers take their least
number of ticks, and not their usual seconds, and a trial's stretches are of a second.
"""

import json
import shlex
from urllib.request import urlopen

import numpy as np
import polars as pl
from click.testing import CliRunner

import softgauge_trainer
from softgauge_edge.cli import main as edge
from softgauge_trainer.cli import main as trainer
from softgauge_trainer.plant.server import node_of
from softgauge_trainer.plant.unit import START, table
from softgauge_trainer.training import building
from tests.docs.manual import blocks
from tests.jobs.small_plant import during, held
from tests.peers import free_port, wait_for
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.plant.serving import serving

INPUTS = ["Inlet NOx", "Ammonia flow", "Unit load"]
TAGS = [*INPUTS, "Outlet NOx", "Outlet NOx purge"]
RECIPE = {
    "inputs": INPUTS,
    "period": "40ms",
    "model": "linear",
    "lags": [0],
    "reference": {"every": "40ms", "delay": "0s"},
    "tags": {"Outlet NOx": {"valid_when": 'not "Outlet NOx purge"', "settle": "40ms", "ride_through": "4s"}},
}
HURRY = """
from softgauge_edge.engine import ramp
from softgauge_edge.record import recorder
from softgauge_edge.service import lookback
ramp.RAMP_SECONDS, recorder.AT_RISK, recorder.INTERVAL, lookback.INTERVAL = 0, 0.5, 1, 1
"""


def rows(count, seed, activity=1.0):
    """An aged catalyst has less `activity`. The analyser holds its reading while it is purged."""
    random = np.random.default_rng(seed)
    turns = np.arange(count) / np.array([[53], [89], [37]]) + random.random((3, 1))
    inlet, ammonia, load = np.sin(2 * np.pi * turns) + random.normal(0, 0.01, turns.shape)
    truth = 50 + 10 * inlet - 10 * activity * ammonia + 4 * load + 10 * (1 - activity)
    # The purges are over before any swap, since an analyser's return moves the estimate too.
    purge = during(count, (77, 80), (157, 160), (237, 240))
    columns = {
        "Inlet NOx": 300 + 40 * inlet,
        "Ammonia flow": 100 + 20 * ammonia,
        "Unit load": 500 + 100 * load,
        "Outlet NOx": held(truth + random.normal(0, 0.5, count), purge),
        "Outlet NOx purge": purge,
        "True NOx": truth,
    }
    return table(START + 40 * 10**6 * np.arange(count), columns)


def run(line):
    program, *arguments = shlex.split(line)
    result = CliRunner().invoke({"softgauge": trainer, "softgauge-edge": edge}[program], arguments)
    assert result.exit_code == 0, result.output
    return result.output


def test_an_aged_sensor_is_retrained_tried_promoted_and_rolled_back(tmp_path, monkeypatch):
    def page():
        with urlopen(f"http://{listen}/status.json", timeout=30) as answer:
            return json.load(answer)["sensors"][0]

    def estimates(more=0):
        wanted = len(scada.json("plant/value/nox")) + more
        wait_for(lambda: len(scada.json("plant/value/nox")) >= wanted, seconds=120)
        return scada.json("plant/value/nox")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(building, "REJOIN_SECONDS", 0)
    notice, export, retrain, trial, promotion, rollback = "".join(blocks("maintenance.md", "sh")).splitlines()
    softgauge_trainer.train(rows(800, seed=0), "Outlet NOx", **RECIPE).save("nox.onnx")
    rows(3000, seed=1, activity=0.6).write_csv("aged.csv")
    listen, nodes = f"127.0.0.1:{free_port()}", {tag: node_of(tag) for tag in [*TAGS, "True NOx"]}
    with (
        serving("aged.csv", "--period", "40ms", "--wait") as (_, endpoint),
        Mosquitto(tmp_path) as broker,
        Subscriber(broker) as scada,
    ):
        gateway = Gateway(
            tmp_path, endpoint, broker.url, {"nox": "nox.onnx"}, nodes, status={"listen": listen}
        )
        gateway.config["record"] = {"tags": ["True NOx"]}
        gateway.write()
        gateway._prelude = HURRY
        with gateway:
            estimates(300)
            assert wait_for(lambda: page()["retrain"]) in " ".join(run(notice).split())
            run(export)
            run(retrain)
            run(trial)
            estimates(50)
            wait_for(lambda: page()["candidate"]["ahead"] == "candidate")
            run(promotion)
            estimates(40)
            assert not page()["retrain"]
            run(rollback)
            sent = pl.DataFrame(estimates(40), infer_schema_length=None)
    run(export)

    sent = sent.join(pl.read_csv("history.csv"), on="time")
    swaps = np.flatnonzero(sent["model"][1:] != sent["model"][:-1]) + 1
    assert len(swaps) == 2 and sent["model"][0] == sent["model"][-1]
    value, half_width = sent["value"].to_numpy(), (sent["upper"] - sent["lower"]).to_numpy() / 2
    # The process moves between two ticks too, and the aged model follows its analyser's noise.
    error = value - sent["True NOx"].to_numpy()
    moves = np.abs(np.diff(error))
    assert moves[swaps - 1].max() <= np.delete(moves, swaps - 1).max()
    good = (sent["quality"] == "good").to_numpy()
    misses = (np.abs(error) / half_width)[good]
    assert good[swaps[0] :].any()
    assert np.mean(misses <= 1) > 0.75 and misses.max() < 3
    [audit] = (gateway.state_dir / "audit").iterdir()
    changes = [line for line in map(json.loads, audit.read_text().splitlines()) if line["event"] == "model"]
    assert [change["model"] for change in changes] == sent["model"][swaps].to_list()
