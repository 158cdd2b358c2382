"""What `export` writes, and what becomes of the record when its disk fails."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import softgauge_trainer
from softgauge_edge.migration import last_roles
from softgauge_edge.sensor.spec import Feature
from softgauge_edge.settings.durations import iso
from tests.life.bench import at
from tests.peers.opcua import node
from tests.sensors import bias_reference, plain_input


def wave(tick):
    return 50 + np.sin(tick / 3)


def export(bench, *options):
    result = bench.command("export", "s", "-o", path := bench.folder / f"{len(options)}.csv", *options)
    assert result.exit_code == 0, result.output
    return path


@pytest.mark.parametrize("aggregate", ["last", "mean"])
def test_predict_on_an_export_agrees_through_purges_and_faults_whatever_the_names(bench, model, aggregate):
    names = {"a": "=Load, net", "b": '炉膛 "A"', "c": "Purge", "y": "y"}
    bench.config["tags"] = {name: node(tag) for tag, name in names.items()}
    analyser = plain_input("y", ride_through=50, valid_when='not "Purge"', settle=2)
    weights = {names["a"]: 1, Feature(input=names["b"], lag=2, tau=3): 2}
    file = model(weights, aggregate=aggregate, horizon=2, reference=bias_reference(every=1, input=analyser))
    bench.start(s=file)
    bench.run(80, a=wave, b=lambda t: None if 30 < t < 40 else 1 / (t + 3), c=lambda t: 50 < t < 56, y=wave)
    assert export(bench).read_text(encoding="utf-8").startswith('time," =Load, net"')
    predicted = softgauge_trainer.load(file).predict(export(bench))
    sent = pl.read_csv(export(bench, "--estimates"))
    assert sent.columns == predicted.columns
    assert_allclose(sent["value"], [each.value for each in bench.estimates()], rtol=1e-9)
    assert_allclose(predicted["value"], sent["value"], rtol=1e-7)
    assert predicted["reason"].to_list() == sent["reason"].to_list()
    assert len(pl.read_csv(export(bench, "--from", iso(at(10)), "--to", iso(at(20))))) == 10


def test_predict_agrees_on_lab_results_except_while_one_is_early_or_late(bench, model):
    file = model({"a": 1}, reference=bias_reference(every=40, delay=20, window=5))
    bench.start(s=file)
    bench.run(10, a=wave)
    for sampled, late in [(10, 0), (50, 4), (90, -3), (130, 0)]:
        bench.run(sampled + 20 + late - len(bench.published))
        bench.offer("s", at(sampled), float(wave(sampled)) + 2 + sampled / 1000)
    bench.run(10)
    predicted, sent = softgauge_trainer.load(file).predict(export(bench)), bench.estimates()
    for field in ("value", "upper"):
        apart = np.abs(predicted[field].to_numpy() - [getattr(each, field) for each in sent]) > 1e-6
        assert np.flatnonzero(apart).tolist() == [70, 71, 72, 73, 107, 108, 109]


def test_a_slow_analysers_result_is_written_once_and_a_moved_tag_can_keep_its_column(bench, model):
    bench.config["tags"]["y"] = node("y")
    bench.start(s=model({"a": 1}, reference=bias_reference(every=10)))
    bench.run(25, a=1, b=2, y=lambda tick: 1 + tick // 10 / 100)
    bench.config["tags"]["a"] = node("b")
    bench.reload()
    bench.run(10)
    history = pl.read_csv(export(bench, "--all-mappings"))
    assert history["a"].to_list() == [1] * 25 + [2] * 10
    assert history.with_row_index().drop_nulls()["index", "y"].rows() == [(10, 1.01), (20, 1.02), (30, 1.03)]


@pytest.mark.parametrize(
    ("wrong", "rows"),
    [
        ({"a": node("c")}, 60),
        ({"a": node("b"), "b": node("a")}, 60),
        ({"a": {"node": node("a"), "offset": 30}}, 60),
        ({"y": {"node": node("y"), "scale": 1.03}}, 80),
    ],
)
def test_what_a_wrong_mapping_gave_is_neither_scored_nor_exported_once_it_is_corrected(
    bench, model, wrong, rows
):
    right = {tag: node(tag) for tag in "aby"}
    bench.config["tags"] = right
    bench.start(s=model({"a": 1, "b": 2}, reference=bias_reference(every=1)))
    bench.run(30, a=wave, b=49, c=51, y=lambda tick: wave(tick) + 98)
    for tags, ticks in (right | wrong, 20), (right, 30):
        bench.config["tags"] = tags
        bench.reload()
        bench.run(ticks)
    health = bench.lookback.tally("s", 86400)
    assert health.ticks == 60 and health.references > 50 and health.rmse_before < 1e-4
    said = bench.command("export", "s", "-o", path := bench.folder / "history.csv").output
    history = pl.read_csv(path)
    assert f"offset of {', '.join(wrong)} was another" in said and len(history) == rows
    measured = history.drop_nulls()
    assert len(measured) == 60
    assert_allclose(measured["y"], measured["a"] + 2 * measured["b"])
    assert len(pl.read_csv(export(bench, "--all-mappings")).drop_nulls()) == 80


def test_results_from_lab_nodes_that_were_given_up_are_left_out_and_those_by_hand_stay(bench, model):
    def table(lab):
        return {"model": file, "reference": {"node": node(lab), "time_node": node("when")}}

    file = model({"a": 1}, reference=bias_reference(every=2880))
    bench.start(s=table("other unit"))
    bench.run(30, a=1)
    bench.offer("s", at(10), 1.5)
    bench.enter("s", 1.25, at(20))
    bench.reload(s=table("lab"))
    bench.run(20)
    bench.offer("s", at(40), 1.125)
    assert bench.lookback.tally("s", 86400).references == 2
    assert pl.read_csv(export(bench))["y"].drop_nulls().to_list() == [1.25, 1.125]

    bench.config["tags"]["a"] = node("b")
    bench.reload()
    assert bench.lookback.tally("s", 86400).references == 0
    refusal = bench.command("export", "s", "-o", bench.folder / "none.csv")
    assert refusal.exit_code and "50 ticks are left out" in refusal.output


def test_a_kill_loses_under_a_minute(bench, model):
    bench.start(s=model({"a": 1}))
    bench.run(29, a=1)
    bench.kill()
    assert len(pl.read_csv(export(bench))) > 29 - 6


def test_a_full_disk_and_damaged_files_stop_no_estimate_and_cost_no_audit_line_or_result(bench, model):
    bench.start(s=model({"a": 1}, reference=bias_reference(every=2880)))
    bench.run(30, a=1)
    with bench.machine.full_disk():
        bench.offer("s", at(15), 2.0)
        bench.config["sensors"].append({**bench.config["sensors"][0], "name": "twin"})
        bench.reload()
        assert {each.quality for each in bench.run(20)} == {"good"}
        bench.settle()
        assert "No space left" in bench.journal.recorder.problem
    bench.run(20)
    assert [line["event"] for line in bench.audit] == ["start", "added", "applied", "reload", "added"]
    assert not bench.journal.problems
    assert len(pl.read_csv(export(bench))) == 70
    assert "twin" in last_roles(bench.folder / "state")
    assert pl.read_csv(export(bench))["y"].drop_nulls().to_list() == [2]

    bench.stop()
    state = bench.folder / "state"
    for path in [*(state / "record").iterdir(), state / "journal.sqlite"]:
        path.write_bytes(np.random.default_rng(0).bytes(path.stat().st_size))
    bench.start()
    assert_allclose([each.value for each in bench.run(10)], 2, atol=0.1)
    assert len(pl.read_csv(export(bench))) == 10
