"""State folders that the releases wrote, on this bench and with simulated values.

In both, `a` counted ticks up to 99, and `ash` gives it four ticks late.

- `format1` is of 0.1.0. A result of tick 20 was 3 high, and the sensor's twin was then frozen.
- `format2` is of 96c70a1. `ash` was renamed and had its model replaced. Of its results, all 3 high, one was
  amended and one withdrawn. `held` is frozen. At tick 40 the analyser of `nox` leapt and the input of `spot`
  stuck, whose spot check of 6 too high had been accepted.
"""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx

from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import iso
from tests.life.bench import at
from tests.life.machine import START

HERE = Path(__file__).parent


def near(value):
    return approx(value, abs=0.1)


def wave(tick):
    return round(2 * np.sin(tick / 3), 3)


def unpack(bench, name):
    shutil.copytree(HERE / name, bench.folder, dirs_exist_ok=True)
    bench.config, bench.seconds = tomllib.loads(bench.path.read_text()), START + 995
    bench.values = {"a": float, "b": wave, "c": 0.5, "y": lambda tick: wave(tick) + 2.4}


def standings(bench):
    return {each["sensor"]: each for each in json.loads(bench.command("correction", "--json").output)}


def test_state_of_format_1_opens_whole(bench):
    unpack(bench, "format1")
    bench.start()
    [first] = bench.run(1)
    assert (first.uncorrected, first.value, first.quality) == (96, near(99), "good")
    assert [(each["applied"], each["frozen"]) for each in standings(bench).values()] == [
        (1, False),
        (1, True),
    ]
    assert bench.enter("ash", 18, at(20)).output.count("amended") == 1

    bench.stop()
    assert not list((bench.folder / "state").glob("sensors/*"))
    bench.start()
    late = bench.enter("ash", 48, at(50))
    assert (late.exit_code, "The model gave 46 " in late.output) == (0, True), late.output
    assert bench.run(1)[0].value == near(97 + 2)


@pytest.mark.parametrize("lineages", ["whole", "damaged"])
def test_state_of_format_2_opens_whole(bench, lineages):
    unpack(bench, "format2")
    audit = (bench.folder / "state" / "audit" / "2026.jsonl").read_text()
    if lineages == "damaged":
        (bench.folder / "state" / "lineages.json").write_text("{")
    bench.start()
    bench.run(1)
    [first] = bench.published
    assert first.value == [near(99), near(wave(100) + 2.4), near(6.5), near(98)]
    assert first.quality == ["good", "uncertain", "uncertain", "good"]
    assert [reason.partition(":")[0] for reason in first.reason] == ["", "drift", "frozen", ""]
    assert [each["frozen"] for each in standings(bench).values()] == [False, False, False, True]
    assert [(each.sampled, each.value) for each in bench.lookback.references("ash")] == [
        (at(20), 19),
        (at(50), 49),
    ]
    assert (bench.folder / "state" / "audit" / "2026.jsonl").read_text().startswith(audit)
    assert "added" not in [line["event"] for line in bench.audit[len(audit.splitlines()) :]]

    bench.command("export", "ash", "-o", bench.folder / "x.csv")
    history = pl.read_csv(bench.folder / "x.csv")
    assert (len(history), history["y"].drop_nulls().cast(float).to_list()) == (101, [19, 49])
    (bench.folder / "ash-old.onnx").unlink()
    assert (
        json.loads(bench.command("explain", "ash", "--at", iso(at(10)), "--json").output)["parts"]["a"] == 1
    )
    assert "applied" in bench.enter("ash", 79, at(80)).output


def test_models_that_come_after_an_upgrade_inherit_the_results_and_the_accept(bench, model):
    unpack(bench, "format2")
    bench.start()
    bench.config["sensors"][0]["model"] = "ash-old.onnx"
    bench.config["sensors"][2]["model"] = str(model({"c": 1}, offset=1))
    bench.reload()
    bench.run(12, c=wave)
    last = bench.published[-1]
    assert (last.value[0], last.value[2]) == (near(111 - 1), approx(wave(111) + 6, abs=0.2))
    assert not standings(bench)["spot"]["alarm"]


def test_the_old_state_stays_for_a_rollback_until_an_order_makes_it_stale(bench, model):
    unpack(bench, "format2")
    before = {path: path.read_bytes() for path in (bench.folder / "state").glob("sensors/*")}
    bench.config["sensors"][0]["model"] = str(model({"a": 1}, target="another"))
    with pytest.raises(InputError, match="a new name"):
        bench.start()
    assert before == {path: path.read_bytes() for path in (bench.folder / "state").glob("sensors/*")}
    bench.config["sensors"][0]["model"] = "ash.onnx"
    bench.start()
    assert bench.run(1)[0].value == near(99)
    assert [each["frozen"] for each in standings(bench).values()] == [False, False, False, True]
    assert before == {path: path.read_bytes() for path in (bench.folder / "state").glob("sensors/*")}
    bench.command("correction", "ash", "--reset")
    assert not [
        *(bench.folder / "state").glob("sensors/*"),
        *(bench.folder / "state").glob("record/*.references"),
    ]

    bench.stop()
    shutil.copytree(
        HERE / "format2" / "state" / "sensors", bench.folder / "state" / "sensors", dirs_exist_ok=True
    )
    bench.start()
    assert bench.run(1)[0].value == 97


def test_what_is_entered_after_a_rollback_is_merged_at_the_next_upgrade(bench):
    """This release runs first, and the files of 0.1.0 are then what that wrote after going back."""
    unpack(bench, "format1")
    shutil.rmtree(bench.folder / "state")
    bench.seconds = START - 2005
    bench.start()
    bench.run(50)
    bench.enter("ash", -150, at(-190))
    bench.command("correction", "ash", "--reset")
    bench.run(50)
    bench.enter("ash", -140 - 4 + 3, at(-140))
    bench.command("correction", "ash", "--freeze")
    bench.stop()

    unpack(bench, "format1")
    bench.start()
    assert bench.run(1)[0].value == near(99)
    assert [(each["applied"], each["frozen"]) for each in standings(bench).values()] == [(2, True), (1, True)]
    assert [each.sampled for each in bench.lookback.references("frozen ash")] == [at(20)]
