"""Hand entry and late results."""

import zlib

import msgspec
import polars as pl
import pytest
from pytest import approx

from softgauge_edge.sensor.spec import Feature
from softgauge_edge.settings.durations import iso
from tests.life.bench import at
from tests.life.machine import SECOND
from tests.sensors import bias_reference

LAGGED = {Feature(input="a", lag=4): 1}


def near(value):
    return approx(value, abs=0.1)


@pytest.fixture
def ash(model):
    """The mean of 40 ticks, once in 8 hours."""
    return model(LAGGED, unit="%", minimum=-10, reference=bias_reference(every=2880, delay=720, window=40))


def test_a_result_is_matched_from_the_record_after_a_kill_and_can_be_amended_and_withdrawn(bench, ash):
    bench.start(ash=ash)
    bench.run(100, a=float)
    bench.settle()
    assert len(zlib.compress(msgspec.msgpack.encode(bench.journal.checkpoints.latest("ash", at(100))))) < 2000
    bench.kill()
    bench.seconds += 600
    bench.start()
    bench.run(6, a=1)

    # Ticks 21 to 60 gave 17 to 56.
    entered = bench.enter("ash", 39.5, at(60))
    assert entered.exit_code == 0, entered.output
    assert "39.5 %, sampled at 2026-01-05T00:10:00.000Z: applied" in entered.output
    assert "The model gave 36.5" in entered.output
    assert bench.run(1)[0].value == near(4)
    assert bench.enter("ash", 39.5, at(60)).exit_code == 1
    assert bench.enter("ash", 38.5, at(60)).exit_code == 0
    assert bench.run(1)[0].value == near(3)

    bench.stop()
    bench.start()
    [result] = bench.lookback.references("ash")
    assert (result.value, result.verdict, result.estimate) == (38.5, "amended", 36.5)
    assert bench.lookback.tally("ash", 86400).rmse_before == approx(2)
    assert bench.command("export", "ash", "-o", bench.folder / "x.csv").exit_code == 0
    assert pl.read_csv(bench.folder / "x.csv").drop_nulls().rows() == [("2026-01-05T00:10:00Z", 60, 38.5)]

    assert bench.command("reference", "ash", "--sampled", iso(at(60)), "--withdraw").exit_code == 0
    assert bench.run(1)[0].value == near(1)
    assert bench.lookback.tally("ash", 86400).references == 0
    assert "0 with a reference" in bench.command("export", "ash", "-o", bench.folder / "x.csv").output
    steps = [(line["event"], line["step"]) for line in bench.audit if "step" in line]
    assert steps == [("applied", near(3)), ("amended", near(-1)), ("withdrawn", near(-2))]


def test_what_does_not_take_effect_exits_with_1_and_says_why(bench, ash):
    bench.start(ash=ash)
    bench.run(100, a=1)
    for value, tick, options, cause in [
        (2, -500, [], "no estimate for its time"),
        (2, 5000, [], "in the future"),
        (-20, 60, [], "invalid"),
        (2, 61, ["--withdraw"], "no result of that time"),
        (70, 62, [], "held back"),
    ]:
        refused = bench.enter("ash", value, at(tick), *options)
        assert (refused.exit_code, cause in refused.output) == (1, True), refused.output
    assert bench.run(1)[0].value == 1
    for arguments, remedy in [
        (["ash", 2, "--sampled", "2026-01-05 08:00"], "names no zone"),
        (["ahs", 2, "--sampled", "now"], "Did you mean 'ash'"),
        (["ash", "nan", "--sampled", "now"], "as a number"),
    ]:
        refused = bench.command("reference", *arguments)
        assert (refused.exit_code, remedy in refused.output) == (2, True), refused.output


def test_a_spot_check_is_entered_while_the_gateway_is_stopped(bench, model):
    bench.start(plain=model({"a": 1}))
    bench.run(40, a=1)
    bench.stop()
    bench.seconds += 3600
    assert bench.enter("plain", 6, at(10)).exit_code == 0
    assert bench.enter("plain", 2, round(bench.seconds) * SECOND).exit_code == 1
    bench.start()
    assert bench.run(1)[0].value > 4


def test_a_sender_that_goes_on_showing_a_typo_does_not_undo_the_amendment(bench, ash):
    bench.start(ash=ash)
    bench.run(80, a=1)
    bench.offer("ash", at(50), 9.0)
    assert bench.enter("ash", 3, at(50)).exit_code == 0
    bench.stop()
    bench.start()
    bench.offer("ash", at(50), 9.0)
    assert bench.run(1)[0].value == near(3)


def test_a_result_that_was_waiting_for_the_record_outlives_a_kill(bench, ash):
    bench.start(ash=ash)
    bench.run(80, a=1)
    bench.gateway._desk.offer("ash", at(50), 3.0)
    bench.journal._writer.drain()
    bench.kill()
    bench.start()
    bench.settle()
    assert bench.run(1)[0].value == near(3)


@pytest.mark.parametrize(("cut", "verdict", "value"), [(False, "applied", 4), (True, "no estimate", 1)])
def test_a_result_from_the_last_minute_is_matched_after_a_kill_and_refused_after_a_power_cut(
    bench, model, cut, verdict, value
):
    bench.start(s=model({"a": 1}, period=1.0, reference=bias_reference(every=28800)))
    bench.run(9, a=float)
    bench.cut_power() if cut else bench.kill()
    bench.start()
    bench.run(2, a=1)
    assert verdict in bench.enter("s", 11, at(8)).output
    assert bench.run(1)[0].value == near(value)


@pytest.mark.parametrize("order", ["--accept", "--freeze"])
def test_a_withdrawal_that_is_refused_leaves_the_result_in_every_figure(bench, ash, order):
    bench.start(ash=ash)
    bench.run(80, a=1)
    bench.offer("ash", at(50), 3.0)
    bench.command("correction", "ash", order)
    assert bench.command("reference", "ash", "--sampled", iso(at(50)), "--withdraw").exit_code == 1
    assert bench.lookback.tally("ash", 86400).references == 1
    assert "1 with a reference" in bench.command("export", "ash", "-o", bench.folder / "x.csv").output


def test_without_a_record_the_engine_keeps_the_past_itself(bench, ash):
    bench.config["record"] = {"size_mb": 0}
    bench.start(ash=ash)
    bench.run(100, a=1)
    assert bench.enter("ash", 3, at(50)).exit_code == 0
    assert not (bench.folder / "state" / "record").exists()
    assert "size_mb" in bench.command("export", "ash", "-o", bench.folder / "x.csv").output


def test_a_record_too_short_for_late_results_is_reported(bench, ash):
    bench.config["record"] = {"size_mb": 0.015}
    bench.start(ash=ash)
    bench.run(20, a=float)
    assert not bench.gateway._report().warnings
    bench.run(100)
    assert "a late result for 'ash' can need 4.1 h" in bench.gateway._report().warnings[0]


def test_a_left_over_result_does_not_undo_its_amendment_and_one_sent_anew_does(bench, model):
    bench.start(s=model({"a": 1}, reference=bias_reference(every=100, delay=5)))
    bench.run(30, a=10)
    corrections = []
    for value, left_over in (12.0, False), (10.5, False), (12.0, True), (12.0, False):
        bench.gateway._desk.offer("s", at(20), value, left_over)
        bench.run(2, a=10)
        corrections.append(bench.gateway._desk._standing("s").correction)
    first, amended, replayed, again = corrections
    assert amended < first / 2
    assert (replayed, again) == (near(amended), near(first))
