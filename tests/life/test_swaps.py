"""Candidates, promotion, rolling back and renaming."""

import hashlib
import json
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Feature
from softgauge_edge.service.reviewing import RecordedPast
from softgauge_edge.settings.durations import iso
from softgauge_edge.sources.source import HistoryPage
from tests.life.bench import at
from tests.peers.opcua import node
from tests.sensors import bias_reference, budgeted, plain_input

LAB = {"reference": bias_reference(every=2880)}
ANALYSER = {"reference": bias_reference(every=1, ride_through=50)}
LAGGED = Feature(input="a", lag=20)


def near(value):
    return approx(value, abs=0.1)


def values(estimates):
    return [estimate.value for estimate in estimates]


def file_id(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:12]


@pytest.fixture
def corrected(bench, model):
    """The model says 100, and a result has said 108."""
    old = model({"a": 1}, **LAB)
    bench.start(nox=old)
    bench.run(60, a=100, b=1)
    bench.offer("nox", at(30), 108.0)
    assert bench.run(1)[0].value == near(108)
    return old


@pytest.mark.parametrize("restart", [False, True])
def test_a_new_model_learns_its_correction_and_fills_its_lags_from_the_record(
    bench, model, corrected, restart
):
    new = model({LAGGED: 1}, offset=5, **LAB)
    if restart:
        bench.stop()
        bench.start(nox=new)
    else:
        bench.reload(nox=new, ticks_meanwhile=8)
    after = bench.run(15)
    assert values(after) == [near(108)] * 15
    assert {(each.quality, each.uncorrected) for each in after} == {("good", 105)}
    [change] = [line for line in bench.audit if line["event"] == "model"]
    assert (change["previous"], change["model"]) == (file_id(corrected), file_id(new))


def test_a_model_of_another_period_learns_too(bench, model, corrected):
    bench.reload(nox=model({"a": 1}, offset=5, period=20.0, **LAB))
    bench.run(6)
    assert values(bench.estimates()[-3:]) == [near(108)] * 3


@pytest.mark.parametrize("restart", [False, True])
def test_the_value_ramps_over_a_step_and_the_interval_holds_both(bench, model, restart):
    bench.start(nox=model({"a": 1}))
    bench.run(10, a=100)
    if restart:
        bench.stop()
    (bench.start if restart else bench.reload)(nox=model({"a": 1}, offset=20))
    after = bench.run(15)
    assert (after[0].value, after[-1].value) == (100, 120)
    assert all(abs(b.value - a.value) < (a.upper - a.lower) / 2 for a, b in pairwise(after))
    assert all(each.lower <= 120 <= each.upper for each in after)
    assert bench.audit[-1]["step"] == 20


@pytest.mark.parametrize("as_candidate", [False, True])
@pytest.mark.parametrize("ticks_back", [2, 3, 4, 5])
def test_a_swap_as_an_analyser_returns_makes_no_step(bench, model, as_candidate, ticks_back):
    """The analyser comes back 3 higher, and the estimate goes over to that by degrees."""
    old, new = (model({"a": 1}, offset=offset, rejoin=5.0, **ANALYSER) for offset in (0, 1e-6))
    bench.config["tags"]["y"] = node("y")
    bench.start(nox={"model": old, "candidate": str(new)} if as_candidate else old)
    bench.run(20, a=100, y=100)
    bench.run(20, y=None)
    bench.run(ticks_back, y=103)
    bench.reload(nox=new)
    bench.run(30)
    steps = np.diff(values(bench.estimates(last=35)))
    assert steps.min() > -0.01 and steps.max() < 0.7
    assert steps.sum() == near(3)


def test_the_ramp_waits_for_a_model_whose_new_tag_has_yet_to_arrive(bench, model):
    bench.start(nox=model({"a": 1}))
    bench.run(10, a=100)
    bench.reload(nox=model({"a": 1, "b": 1}))
    assert bench.run(2)[-1].quality == "bad"
    assert bench.run(1, b=20)[0].value == 100


def test_a_returning_model_takes_up_its_own_correction_and_what_it_has_missed(bench, model, corrected):
    bench.reload(nox=model({"a": 1}, offset=5, **LAB))
    bench.run(30)
    assert bench.enter("nox", 107, at(30)).exit_code == 0
    bench.reload(nox=corrected)
    assert bench.run(12)[-1].value == near(107)


def test_a_returning_model_needs_no_record(bench, model):
    bench.config["record"] = {"size_mb": 0}
    old = model({"a": 1}, **LAB)
    bench.start(nox=old)
    bench.run(10, a=100)
    bench.offer("nox", at(5), 108.0)
    bench.run(1)
    bench.reload(nox=model({"a": 1}, offset=5, **LAB))
    assert {each.quality for each in bench.run(12)} == {"uncertain"}
    bench.reload(nox=old)
    assert bench.run(12)[-1].value == near(108)


@pytest.mark.parametrize(("order", "value"), [("--reset", 105), ("--freeze", 108)])
def test_a_new_model_obeys_the_orders_given_before_it_came(bench, model, corrected, order, value):
    bench.command("correction", "nox", order)
    bench.run(20)
    if order == "--freeze":
        bench.offer("nox", at(70), 101.0)
    bench.stop()
    bench.start(nox=model({"a": 1}, offset=5, **LAB))
    assert bench.run(12)[-1].value == near(value)
    assert json.loads(bench.command("correction", "--json").output)[0]["frozen"] == (order == "--freeze")


def test_an_accepted_spot_check_comes_along_and_covers_no_later_one(bench, model):
    old, new, third = (model({"a": 1}, offset=offset, **budgeted({"a": 1})) for offset in (0, 1, 2))
    bench.start(s=old)
    bench.run(40, a=1)
    assert bench.enter("s", 7, at(10)).exit_code == 0
    bench.stop()
    bench.start()
    assert bench.run(1)[0].reason == "drift"
    bench.command("correction", "s", "--accept")
    for file in (old, new, old):
        bench.reload(s=file)
        assert [(each.value, each.quality) for each in bench.run(3)] == [(near(7), "good")] * 3
    assert bench.enter("s", 12, at(48)).exit_code == 0
    bench.reload(s=third)
    assert bench.run(1)[0].reason == "drift"


def test_a_new_model_and_a_late_result_know_of_an_input_that_has_stuck(bench, model):
    old, new = (model({"a": 1}, offset=offset, **budgeted({"a": 1}, floor=0.01)) for offset in (0, 0.1))
    bench.start(s=old)
    assert bench.run(100, a=lambda tick: 1.2 + tick % 2 / 100)[-1].reason == "frozen:a"
    assert "an input was" in bench.enter("s", 3, at(70)).output
    bench.reload(s=new)
    assert bench.run(1)[0].reason == "frozen:a"


@pytest.mark.parametrize("restart", [False, True])
def test_a_renamed_sensor_keeps_its_correction_and_its_past(bench, model, corrected, restart):
    if restart:
        bench.stop()
        bench.start(stack=corrected)
    else:
        bench.reload(stack=corrected)
    assert bench.run(1)[0].value == near(108)
    assert "62 ticks" in bench.command("export", "stack", "-o", bench.folder / "x.csv").output
    assert [result.value for result in bench.lookback.references("stack")] == [108]
    assert bench.audit[-1].items() >= {"event": "renamed", "sensor": "stack", "previous": "nox"}.items()

    bench.reload(stack=corrected, nox=model({"b": 1}, target="O2"))
    bench.run(1)
    assert bench.lookback.references("nox") == []


@pytest.mark.parametrize("other", [{"target": "O2", "unit": "mg"}, {"unit": "ppm"}])
def test_another_quantity_is_refused_until_it_has_a_new_name(bench, model, other):
    one, two = model({"a": 1}, unit="mg"), model({"b": 1}, **other)
    bench.start(first=one, second=two)
    with pytest.raises(InputError, match=r"'first' has been giving 'y' in mg, .* a new name"):
        bench.reload(first=two, second=one)
    with pytest.raises(InputError, match="its candidate"):
        bench.reload(first={"model": one, "candidate": str(two)})
    bench.stop()
    with pytest.raises(InputError, match="a new name"):
        bench.start(first=two, second=one)
    bench.start(third=two, fourth=one)


def test_a_candidate_is_scored_on_the_same_readings_is_not_published_and_is_promoted_without_a_step(
    bench, model
):
    def load(tick):
        return 100 + 3 * np.sin(tick / 5)

    old, new = model({"a": 0.5}, offset=46, **ANALYSER), model({"a": 1}, offset=-1, **ANALYSER)
    bench.config["tags"]["y"] = node("y")
    bench.start(nox=old)
    bench.run(50, a=load, y=load)
    bench.reload(nox={"model": old, "candidate": str(new)})
    bench.run(400)
    assert {tuple(channel.name for channel in batch.channels) for batch in bench.published} == {("nox",)}
    contest = bench.lookback.contest("nox")
    assert (contest.model.references, contest.candidate.references) == (400, 400)
    trial = RecordedPast(bench.lookback).review("nox").candidate
    assert (trial.ahead, trial.value, trial.quality) == ("candidate", near(load(449)), "good")
    assert (contest.candidate.rmse_before, contest.model.rmse_before) == (near(1), approx(4.1, abs=0.2))
    assert bench.lookback.tally("nox", 86400).references == 450

    bench.reload(nox={"model": new, "candidate": str(new)})
    assert bench.run(60)[-1].value == near(load(509))
    assert bench.lookback.contest("nox") is None
    assert bench.lookback.tally("nox", 86400).ticks == 460
    parts = json.loads(bench.command("explain", "nox", "--at", iso(at(450)), "--json").output)["parts"]
    assert parts["model"] == approx(load(449) / 2 - 47)
    assert "correction" in bench.command("explain", "nox", "--at", iso(at(20))).output

    trend = bench.lookback.trend("nox", at(300), at(509), points=30)
    month = bench.lookback.trend("nox", at(509 - 30 * 8640), at(509))
    assert 28 <= len(trend.time) <= 31
    assert trend.measured == approx(trend.value, abs=1.5)
    assert (month.value[-1], month.measured[-1], max(month.highest)) == approx((100, 100, 103), abs=0.5)


def test_a_candidate_takes_the_same_lab_results(bench, model, corrected):
    bench.reload(nox={"model": corrected, "candidate": str(model({"a": 1, "b": 7}, **LAB))})
    for tick in (80, 100, 120):
        bench.run(25)
        bench.offer("nox", at(tick), 108.0)
    contest = bench.lookback.contest("nox")
    assert (contest.model.rmse_before, contest.candidate.rmse_before, contest.candidate.references) == (
        8,
        1,
        3,
    )


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("mended", [{"y": node("y")}, {}])
def test_what_an_analyser_taught_by_a_wrong_offset_is_gone_with_that_offset(bench, model, restart, mended):
    nox = model({"a": 1}, **ANALYSER)
    bench.start(nox={"model": nox, "tags": {"y": {"node": node("y"), "offset": 3.5}}})
    assert bench.run(60, a=100, y=lambda tick: 100 + tick % 2 / 100)[-1].value == near(103.5)
    if restart:
        bench.stop()
    (bench.start if restart else bench.reload)(nox={"model": nox, "tags": mended})
    after = bench.run(20)
    bench.kill()
    bench.start()
    after += bench.run(5)
    assert values(after) == [near(100)] * 25
    assert not any(flag.startswith(("jumped", "drift")) for each in after for flag in each.flags)
    [reset] = [line for line in bench.audit if line["event"] == "reset"]
    assert reset["step"] == near(-3.5)


@pytest.mark.parametrize("restart", [False, True])
def test_no_value_that_a_wrong_node_gave_is_good_once_the_node_is_mended(bench, model, restart):
    first, second = model({"a": 1}), model({"a": 2})
    bench.start(nox={"model": first, "tags": {"a": node("b")}}, sibling=second)
    bench.run(60, a=100, b=108)
    if restart:
        bench.stop()
    (bench.start if restart else bench.reload)(nox=first, sibling=second)
    after = bench.run(12)
    assert [each.value for each in after if each.quality == "good"] == [100, 100]


def test_a_held_result_that_is_read_by_another_scale_is_no_new_result(bench, model):
    ash = model({"a": 1}, **LAB)
    bench.start(ash={"model": ash, "tags": {"y": {"node": node("y"), "scale": 1.06}}})
    bench.run(10, a=90, y=80)
    assert bench.run(10, y=90)[-1].value == near(95.4)
    bench.run(10, a=100)
    bench.reload(ash={"model": ash, "tags": {"y": node("y")}})
    assert {(each.value, each.quality) for each in bench.run(10)} == {(100, "uncertain")}
    bench.reload(ash={"model": model({"a": 1}, offset=1.0, **LAB), "tags": {"y": node("y")}})
    assert bench.run(20)[-1].value == near(101)
    assert bench.run(5, y=102)[-1].value == near(102)


def test_results_from_a_pair_of_nodes_go_with_it_and_a_first_node_forgets_nothing(bench, model, corrected):
    lab = {"node": node("y"), "time_node": node("when")}
    bench.reload(nox={"model": corrected, "reference": lab})
    assert bench.run(1)[0].value == near(108)
    bench.reload(nox={"model": corrected, "reference": lab | {"scale": 0.5}})
    assert bench.run(1)[0].value == near(100)


def test_a_refill_from_history_does_not_clear_a_frozen_input(bench, model):
    bench.config["opcua"]["history"] = True
    bench.history = lambda *_: HistoryPage(np.array([at(-100)]), np.ones(1), np.zeros(1, bool))
    bench.start(s=model({LAGGED: 1}, inputs=[plain_input("a", frozen=60)]))
    assert bench.run(70, a=1)[-1].reason == "frozen:a"
    bench.stop()
    bench.seconds += 100
    bench.start()
    assert {each.flags for each in bench.run(3)} == {("frozen:a",)}


def test_buffers_refill_from_the_record_after_a_kill(bench, model):
    bench.start(nox=model({LAGGED: 1}))
    bench.run(50, a=float)
    bench.kill()
    bench.start()
    [first] = bench.run(1)
    assert first.value == 30
    assert "refilling" not in first.reason
