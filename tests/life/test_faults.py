"""Ways in which a gateway once forgot, each with the right value. The simulation looks for others."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from pytest import approx

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Ageing, Correction, Feature
from softgauge_edge.service.orders import Order, send
from softgauge_edge.settings.durations import iso
from tests.life.bench import at
from tests.life.machine import SECOND
from tests.peers.opcua import node
from tests.sensors import bias_reference, budgeted, plain_input, sized_input

STEADY = Correction(variances=(0.1,), time_constants=(1e4,), noise=0.1, limit=50.0, drift=3.0)
QUICK = Correction(variances=(0.3, 0.3), time_constants=(400.0, 30.0), noise=0.01, limit=50.0, drift=3.0)
LAB = {"reference": bias_reference(every=2880)}
STRICT_LAB = {"reference": bias_reference(every=2880, correction=STEADY), **budgeted({"a": 1})}
ANALYSER = {"reference": bias_reference(1, 1, ride_through=30, correction=QUICK), **budgeted({"a": 1})}


def near(value):
    return approx(value, abs=0.1)


def wave(tick):
    return 2 * np.sin(tick / 3)


def standing(bench, name):
    return json.loads(bench.command("correction", name, "--json").output)[0]


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("gap", [25, 250])
@pytest.mark.parametrize(("fault", "reason"), [(lambda t: wave(t) + 6, "jumped:a"), (1.0, "frozen:a")])
def test_a_restart_clears_no_doubt_of_an_input(bench, model, killed, gap, fault, reason):
    watched = sized_input("a", floor=0.01, leap=3.0)
    bench.start(s=model({"a": 1}, **budgeted({"a": 1}, inputs=[watched])))
    bench.run(30, a=wave)
    assert bench.run(23, a=fault)[-1].reason == reason
    bench.kill() if killed else bench.stop()
    bench.seconds += gap
    bench.start()
    assert {(each.quality, reason in each.flags) for each in bench.run(5)} == {("uncertain", True)}


@pytest.mark.parametrize("size_mb", [0, 512])
@pytest.mark.parametrize(("ticks", "gap"), [(1, 200), (10, 200), (10, 5000)])
def test_a_power_cut_soon_after_a_jump_keeps_it(bench, model, size_mb, ticks, gap):
    bench.config["record"] = {"size_mb": size_mb}
    bench.start(s=model({"a": 1}, **budgeted({"a": 1}, inputs=[sized_input("a", leap=3.0)])))
    bench.run(30, a=lambda tick: wave(tick) / 4)
    assert bench.run(ticks, a=lambda tick: wave(tick) / 4 + 6)[-1].reason == "jumped:a"
    bench.cut_power()
    bench.seconds += gap
    bench.start()
    assert all("jumped:a" in each.flags and each.lower < 1 for each in bench.run(10))


@pytest.mark.parametrize("size", [{"floor": 0.01}, {"frozen": 60}])
def test_a_kill_takes_nothing_from_the_evidence_that_an_input_is_frozen(bench, model, size):
    def ticks_until_frozen(killed_after):
        bench.run(60, a=lambda tick, first=bench.tick: wave(tick - first))
        found = bench.run(killed_after, a=1.0)
        if killed_after:
            bench.settle()
            bench.kill()
            bench.start()
        return [each.reason for each in found + bench.run(70)].index("frozen:a")

    bench.start(s=model({"a": 1}, **budgeted({"a": 1}, inputs=[sized_input("a", **size)])))
    running_on = ticks_until_frozen(0)
    assert {ticks_until_frozen(after) for after in range(1, 7)} == {running_on}


@pytest.mark.parametrize(("floor", "gap"), [(None, 3000), (0.01, 3000), (0.01, 200)])
def test_a_stop_between_equal_readings_counts_towards_frozen(bench, model, floor, gap):
    bench.start(s=model({"a": 1}, **budgeted({"a": 1}, inputs=[sized_input("a", floor=floor, frozen=200)])))
    bench.run(30, a=wave)
    assert bench.run(5, a=1.0)[-1].quality == "good"
    bench.stop()
    bench.seconds += gap
    bench.start()
    assert {each.reason for each in bench.run(5)} == {"frozen:a"}
    assert bench.run(10, a=wave)[-1].quality == "good"


def test_an_absurd_result_is_invalid(bench, model):
    bench.start(s=model({"a": 1}, **LAB))
    bench.run(5, a=1)
    assert "invalid" in bench.enter("s", 1e308, at(3)).output
    assert bench.run(1)[0].value == 1


def test_a_ramp_from_an_uncertain_value_is_not_good(bench, model):
    bench.start(s=model({"a": 1}, inputs=[plain_input("a", low=-10, high=10)]))
    assert bench.run(10, a=94, b=0)[-1].quality == "uncertain"
    bench.reload(s=model({"b": 1}))
    after = bench.run(15)
    assert {each.value for each in after if each.quality == "good"} == {0}


@pytest.mark.parametrize("new_tag", [False, True])
def test_a_swap_keeps_an_alarm_whose_cause_is_long_past(bench, model, monkeypatch, new_tag):
    monkeypatch.setattr("softgauge_edge.journal.rebuild.FREQUENT_TICKS", 20)
    monkeypatch.setattr("softgauge_edge.service.keeper.LONGEST", 200)
    bench.config["tags"]["y"] = node("y")
    bench.start(s=model({"a": 1}, **ANALYSER))
    bench.run(30, a=wave, b=wave, y=wave)
    assert bench.run(200, y=lambda tick: wave(tick) + 2.4)[-1].reason.startswith("drift")
    weights = {"b" if new_tag else "a": 1}
    bench.reload(s=model(weights, offset=0.01, **ANALYSER | budgeted(weights)))
    assert "good" not in {each.quality for each in bench.run(80)}


def test_a_swap_keeps_an_alarm_that_is_older_than_every_checkpoint(bench, model, monkeypatch):
    monkeypatch.setattr("softgauge_edge.journal.rebuild.FREQUENT_TICKS", 100)
    monkeypatch.setattr("softgauge_edge.service.keeper.LONGEST", 200)
    monkeypatch.setattr("softgauge_edge.journal.journal.SHARE", 0)
    bench.config["tags"]["y"] = node("y")
    bench.start(s=model({"a": 1}, **ANALYSER))
    bench.run(30, a=wave, y=wave)
    assert bench.run(300, y=lambda tick: wave(tick) + 2.4)[-1].reason.startswith("drift")
    bench.reload(s=model({"a": 1}, offset=0.01, **ANALYSER))
    assert "good" not in {each.quality for each in bench.run(80)}


def test_a_late_result_contradicts_a_frozen_correction(bench, model):
    bench.start(s=model({"a": 1}, **STRICT_LAB))
    bench.run(20, a=wave)
    bench.offer("s", at(15), wave(15))
    bench.command("correction", "s", "--freeze")
    assert bench.run(60)[-1].quality == "good"
    bench.offer("s", at(30), wave(30) + 9)
    [disputed] = bench.run(1)
    assert (disputed.value, disputed.reason) == (near(wave(80)), "reference_disagrees")
    assert disputed.upper >= wave(80) + 9
    bench.command("reference", "s", "--sampled", iso(at(30)), "--withdraw")
    assert bench.run(1)[0].quality == "good"


def test_accept_takes_the_result_that_was_held_back(bench, model):
    bench.start(s=model({"a": 1}, **STRICT_LAB))
    bench.run(30, a=wave)
    bench.offer("s", at(10), wave(10))
    assert "held back" in bench.enter("s", wave(20) + 12, at(20)).output
    bench.command("correction", "s", "--accept")
    [accepted] = bench.run(1)
    assert (accepted.value, accepted.quality) == (near(wave(30) + 12), "good")


def test_accept_takes_a_held_back_result_that_stands_in_for_the_analyser(bench, model):
    bench.config["tags"]["y"] = node("y")
    bench.start(s=model({"a": 1}, **ANALYSER))
    bench.run(30, a=wave, y=wave)
    bench.run(3, y=None)
    assert "held back" in bench.enter("s", wave(32) + 12, at(32)).output
    bench.command("correction", "s", "--accept")
    assert bench.run(1)[0].value == near(wave(33) + 12)


def test_a_stop_adds_nothing_to_the_doubt_of_an_input_that_freezes_afterwards(bench, model):
    file = model({"a": 1}, **budgeted({"a": 1}, inputs=[sized_input("a", floor=0.01, leap=3.0)]))
    bench.start(s=file)
    widths = []
    for stop in (0, 3600):
        bench.run(80, a=wave)
        bench.stop()
        bench.seconds += stop
        bench.start()
        bench.run(40, a=lambda tick, first=bench.tick: wave(tick - first))
        frozen = next(each for each in bench.run(60, a=wave(40)) if "frozen:a" in each.flags)
        widths.append(frozen.upper - frozen.lower)
    assert widths[1] == approx(widths[0], rel=0.01)


@pytest.mark.parametrize("offset", [0, 0.01])
def test_an_alarm_from_before_a_long_stop_outlives_a_kill_soon_after_it(bench, model, monkeypatch, offset):
    monkeypatch.setattr("softgauge_edge.service.keeper.Keeper.save_due", lambda *_: None)
    bench.config["tags"]["y"] = node("y")
    bench.start(s=model({"a": 1}, **ANALYSER))
    bench.run(30, a=wave, y=wave)
    assert "drift:y" in bench.run(20, y=lambda tick: wave(tick) + 2.4)[-1].flags
    bench.kill()
    bench.seconds += 3 * 86400
    bench.start()
    bench.run(2)
    bench.kill()
    bench.start(s=model({"a": 1}, offset=offset, **ANALYSER))
    assert "drift:y" in bench.run(1)[0].flags


def test_a_swap_revives_no_result_that_an_unfreeze_has_dropped(bench, model):
    bench.config["tags"]["y"] = node("y")
    bench.start(s=model({"a": 1}, **ANALYSER))
    bench.run(30, a=wave, y=wave)
    bench.command("correction", "s", "--freeze")
    bench.enter("s", wave(25) + 12, at(25))
    assert bench.run(1)[0].reason == "reference_disagrees"
    bench.command("correction", "s", "--unfreeze")
    bench.reload(s=model({"a": 1}, offset=0.01, **ANALYSER))
    assert bench.run(30)[-1].quality == "good"


def test_a_reset_during_a_reload_stays(bench, model):
    bench.start(s=model({"a": 1}, **LAB))
    bench.run(20, a=100)
    bench.offer("s", at(10), 108.0)
    bench.begin_reload(5, s=model({"a": 1}, offset=1, **LAB))
    bench.run(2)
    assert bench.command("correction", "s", "--reset").exit_code == 0
    assert bench.run(20)[-1].value == 101


@pytest.mark.parametrize("noise", [0.02, 0.002])
def test_a_held_result_with_noise_on_it_counts_once(bench, model, noise):
    jitter = np.random.default_rng(0).normal(0, noise, 300)
    bench.config["tags"]["y"] = node("y")
    bench.start(s=model({"a": 1}, **LAB))
    bench.run(100, a=wave, y=lambda tick: jitter[tick] + (1.5 if tick < 100 else wave(100) + 3))
    assert bench.run(200)[-1].value == near(wave(299) + 3)
    assert standing(bench, "s")["applied"] == 1
    bench.command("export", "s", "-o", bench.folder / "x.csv")
    assert pl.read_csv(bench.folder / "x.csv")["y"].drop_nulls().cast(float).to_list() == [
        near(wave(100) + 3)
    ]


@pytest.mark.parametrize("retrained", [False, True])
def test_sensors_that_exchange_names_keep_their_own_results(bench, model, retrained):
    left, right = model({"a": 1}, **LAB), model({"b": 1}, **LAB)
    bench.start(one=left, two=right)
    bench.run(20, a=10, b=20)
    bench.offer("one", at(10), 13.0)
    bench.offer("two", at(10), 19.0)
    if retrained:
        left, right = model({"a": 1}, offset=1, **LAB), model({"b": 1}, offset=1, **LAB)
    bench.reload(one=right, two=left)
    bench.run(12)
    assert bench.published[-1].value == [near(19), near(13)]


@pytest.mark.parametrize("tag", ["a", "b"])
@pytest.mark.parametrize("other_stays", [False, True])
def test_a_sensor_that_is_given_anothers_model_stays_itself(bench, model, tag, other_stays):
    own, others, third = model({"a": 1}, **LAB), *(model({tag: 1}, offset=n, **LAB) for n in (1, 2))
    bench.start(nox=own, trial=others)
    bench.run(20, a=10, b=10)
    bench.offer("nox", at(10), 14.0)
    bench.offer("trial", at(10), 8.0)
    bench.command("correction", "nox", "--freeze")
    bench.reload(nox=others, **({"trial": third} if other_stays else {}))
    assert (bench.run(12)[-1].value, standing(bench, "nox")["frozen"]) == (near(14), True)
    assert "renamed" not in [line["event"] for line in bench.audit]


@pytest.mark.parametrize("restart", [False, True])
def test_a_sensor_that_takes_a_name_which_another_gives_up_keeps_its_own_results(bench, model, restart):
    left, right = model({"a": 1}, **LAB), model({"b": 1}, **LAB)
    bench.start(one=left, two=right)
    bench.run(20, a=10, b=20)
    bench.offer("one", at(10), 13.0)
    bench.offer("two", at(10), 19.0)
    if restart:
        bench.stop()
    (bench.start if restart else bench.reload)(two=left, three=right)
    bench.run(1)
    assert bench.published[-1].value == [near(13), near(19)]


def test_twins_that_are_renamed_at_once_are_refused_and_keep_their_results(bench, model):
    twin = model({"a": 1}, **LAB)
    bench.start(one=twin, two=twin)
    bench.run(20, a=10)
    bench.offer("one", at(10), 13.0)
    bench.offer("two", at(10), 9.0)
    with pytest.raises(InputError, match=r"'three' could be any of 'one', 'two', .* one at a time"):
        bench.reload(three=twin, four=twin)
    bench.reload(three=twin, two=twin)
    bench.reload(three=twin, four=twin)
    bench.run(1)
    assert bench.published[-1].value == [near(13), near(9)]


def test_turning_the_record_off_deletes_nothing(bench, model):
    bench.start(s=model({"a": 1}, **LAB))
    bench.run(40, a=1)
    bench.offer("s", at(10), 3.0)
    bench.run(3)
    bench.config["record"] = {"size_mb": 0}
    bench.reload()
    assert bench.run(20)[-1].value == near(3)
    assert "43 ticks" in bench.command("export", "s", "-o", bench.folder / "x.csv").output
    assert pl.read_csv(bench.folder / "x.csv")["y"].drop_nulls().to_list() == [3]


@pytest.fixture
def checked(bench, model):
    """A renamed sensor that a spot check has corrected from 1 to 2, and that has been stopped."""
    file = model({"a": 1}, half_width=3.0)
    bench.start(old=file)
    bench.run(40, a=1)
    bench.enter("old", 3, at(10))
    bench.reload(s=file)
    assert [(each.value, each.quality) for each in bench.run(1)] == [(near(2), "good")]
    bench.stop()
    return bench.folder / "state"


@pytest.mark.parametrize("name", ["journal.sqlite", "checkpoints.sqlite", "record/*", "models/*"])
@pytest.mark.parametrize("damage", ["garbage", "cut", "gone"])
def test_no_one_damaged_file_loses_a_correction(bench, checked, name, damage):
    for path in checked.glob(name):
        data = path.read_bytes()
        path.unlink() if damage == "gone" else path.write_bytes(
            data[::-1] if damage == "garbage" else data[:2100]
        )
    for first in (True, False):
        bench.start()
        assert [(each.value, each.quality) for each in bench.run(1)] == [(near(2), "good")]
        assert not bench.journal.problems
        assert bool(bench.gateway._report().warnings) == (name == "journal.sqlite" and first)
        bench.stop()


def test_lost_checkpoints_are_made_up_for_after_a_kill_too(bench, checked):
    bench.start()
    bench.run(8)
    bench.settle()
    bench.kill()
    (checked / "checkpoints.sqlite").unlink()
    bench.start()
    assert [(each.value, each.quality) for each in bench.run(1)] == [(near(2), "good")]


def test_older_copies_beside_a_newer_record_are_not_taken_for_current(bench, model):
    bench.start(s=model({"a": 1}, **LAB), other=model({"b": 1}))
    bench.run(20, a=1, b=1)
    bench.offer("s", at(10), 9.0)
    bench.stop()
    copies = {path: path.read_bytes() for path in (bench.folder / "state").glob("*.sqlite")}
    bench.start()
    bench.command("correction", "s", "--reset")
    bench.run(20)
    bench.stop()
    for path, data in copies.items():
        path.write_bytes(data)
    for first in (True, False):
        bench.start()
        bench.run(1)
        assert bench.published[-1].reason == ["state_lost", ""]
        assert ("is older than the rest" in str(bench.gateway._report().warnings)) == first
        bench.kill()
    bench.command("correction", "s", "--reset")
    bench.start()
    assert [(each.value, each.reason) for each in bench.run(1)] == [(1, "reference_overdue")]


def put_back(state, copy, names):
    for name in names:
        if name == "record":
            shutil.rmtree(state / name)
            shutil.copytree(copy / name, state / name)
        else:
            for path in state.glob(f"{name}*"):
                path.unlink()
            shutil.copy(copy / name, state / name)


@pytest.mark.parametrize("end", ["stop", "kill"])
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("first", range(3))
def test_no_mix_of_older_and_newer_files_hides_a_doubt_or_a_result(bench, model, first, count, end):
    older = (["journal.sqlite", "checkpoints.sqlite", "record"] * 2)[first:][:count]
    bench.start(
        s=model({"a": 1}, **budgeted({"a": 1}, inputs=[sized_input("a", leap=3.0)])), t=model({"b": 1})
    )
    bench.run(30, a=lambda tick: wave(tick) / 4, b=1)
    bench.stop()
    copy = shutil.copytree(bench.folder / "state", bench.folder / "copy")
    bench.start()
    bench.run(20, a=lambda tick: wave(tick) / 4 + 6)
    bench.enter("t", 1.5, at(40))
    getattr(bench, end)()
    put_back(bench.folder / "state", copy, older)
    bench.start()
    warned = "is older than the rest" in str(bench.gateway._report().warnings)
    assert warned == ("journal.sqlite" in older)
    assert {each.reason for each in bench.run(10)} <= {"jumped:a", "state_lost"}


def test_a_swap_knows_of_a_freeze_that_only_the_checkpoints_have(bench, model):
    first, second = (model({"a": 1}, offset=offset, **LAB) for offset in (0, 0.01))
    bench.start(s=first)
    bench.run(30, a=1)
    bench.offer("s", at(5), 2.0)
    bench.run(5)
    bench.command("correction", "s", "--freeze")
    bench.run(5)
    bench.stop()
    (bench.folder / "state" / "journal.sqlite").unlink()
    bench.start()
    assert "frozen" in bench.enter("s", 4, at(20)).output
    for file in (second, first):
        bench.reload(s=file)
        assert (bench.run(12)[-1].value, standing(bench, "s")["applied"]) == (near(2), 1)


def test_an_accept_makes_no_step_where_nothing_is_in_dispute(bench, model):
    brisk = Correction(variances=(0.1, 1.0), time_constants=(1e5, 20.0), noise=0.01, limit=50.0, drift=3.0)
    bench.start(s=model({"a": 1}, reference=bias_reference(every=2880, correction=brisk)))
    bench.run(10, a=1)
    bench.offer("s", at(8), 2.0)
    before = bench.run(40)[-1].value
    bench.command("correction", "s", "--accept")
    assert bench.run(1)[0].value == approx(before, abs=0.01)


def test_a_power_cut_just_after_a_long_stop_is_no_loss_of_state(bench, checked):
    bench.seconds += 86400
    bench.start()
    bench.run(2)
    bench.reload()
    bench.cut_power()
    bench.start()
    assert not any("state_lost" in each.flags for each in bench.run(3))


@pytest.mark.parametrize("other", ["journal.sqlite", "record/*"])
def test_a_sensor_that_has_lost_too_much_is_uncertain_until_it_is_accepted(bench, checked, other):
    for path in [checked / "checkpoints.sqlite", *checked.glob(other)]:
        path.write_bytes(path.read_bytes()[::-1])
    for _ in range(2):
        bench.start()
        assert {each.reason for each in bench.run(3)} == {"state_lost"}
        bench.kill()
    bench.command("correction", "--all", "--accept")
    bench.start()
    assert bench.run(1)[0].quality == "good"


def test_a_boot_with_the_clock_a_year_behind_loses_no_correction(bench, checked):
    bench.machine.clock_error = -365 * 86400
    bench.seconds += 600
    bench.start()
    assert [each.value for each in bench.run(5)] == [near(2)] * 5
    bench.machine.clock_error = 0
    assert [(each.value, each.quality) for each in bench.run(5)] == [(near(2), "good")] * 5
    assert bench.published[-1].time == at(bench.tick - 1)
    assert bench.enter("s", 1, at(10)).exit_code == 0
    assert bench.run(1)[0].value == near(1)


def test_ticks_since_a_step_of_the_clock_are_found_though_the_journal_is_lost(bench, model):
    bench.start(s=model({Feature(input="a", lag=3): 1}))
    bench.run(10, a=wave)
    bench.machine.clock_error = -365 * 86400
    bench.run(4)
    bench.kill()
    (bench.folder / "state" / "journal.sqlite").write_bytes(b"damaged" * 1000)
    bench.start()
    assert [each.value for each in bench.run(3)] == approx([wave(tick) for tick in (11, 12, 13)])


@pytest.mark.parametrize("then", ["runs on", "is killed", "gets a new model"])
def test_a_clock_that_was_ahead_at_a_start_has_aged_nothing_once_it_is_put_right(bench, model, then):
    """One sensor has a result from before the stop, one gets that late, and one ages from its training."""
    ageing = Ageing(correction=STEADY, checked=at(0) // (10 * SECOND), weights=(0,))
    files = {
        "early": model({"a": 1}, **STRICT_LAB),
        "late": model({"b": 1}, **STRICT_LAB | budgeted({"b": 1})),
        "spot": model({"c": 1}, **budgeted({"c": 1}, ageing=ageing)),
    }
    bench.start(**files)
    bench.run(40, a=1, b=1, c=1)
    bench.offer("early", at(10), 2.0)
    bench.run(1)
    before = bench.published[-1]
    bench.stop()
    bench.seconds += 600
    bench.machine.clock_error = 365 * 86400
    bench.start()
    assert bench.run(5)[-1].value == near(1)
    bench.machine.clock_error = 0
    bench.run(2)
    if then == "is killed":
        bench.kill()
        bench.start()
    elif then == "gets a new model":
        bench.reload(**files | {"early": model({"a": 1}, offset=1e-6, **STRICT_LAB)})
    bench.offer("late", at(10), 2.0)
    bench.run(12)
    after = bench.published[-1]
    assert after.value == approx([before.value[0], before.value[0], 1], abs=0.01)
    assert after.upper == approx([before.upper[0], before.upper[0], before.upper[2]], abs=0.02)
    assert after.quality == ["good"] * 3


def test_explain_answers_an_auditor_though_the_model_has_been_archived(bench, model):
    old = model({"a": 2}, unit="%", **LAB)
    bench.start(s=old)
    bench.run(20, a=float)
    bench.enter("s", 23, at(10))
    then = bench.run(10)[5]
    bench.enter("s", 57, at(27))
    bench.run(10, a=None)
    bench.reload(s=model({"a": 1}, unit="%", **LAB))
    old.unlink()
    bench.stop()
    bench.start()

    told = json.loads(bench.command("explain", "s", "--at", iso(at(25)), "--json").output)
    given = [told[key] for key in ("value", "lower", "upper", "quality", "model", "inputs")]
    assert given == [
        *map(approx, (then.value, then.lower, then.upper)),
        "good",
        then.channels.model,
        {"a": 25},
    ]
    assert (told["reference"]["value"], told["reference"]["sampled"]) == (23, iso(at(10)))
    assert told["parts"]["a"] == approx(2)
    bad = bench.command("explain", "s", "--at", iso(at(39)))
    assert (bad.exit_code, "bad: unavailable:a" in bad.output, "57, sampled at" in bad.output) == (
        0,
        True,
        True,
    )
    assert "names no zone" in bench.command("explain", "s", "--at", "2026-01-05 00:04").output


def test_explain_reads_each_time_by_the_mapping_that_then_held(bench, model):
    bench.start(s=model({"a": 2}))
    bench.run(20, a=5)
    bench.config["tags"]["a"] = {"node": node("a"), "offset": 10}
    bench.reload(s=model({"a": 2}, offset=0.5))
    bench.run(20)
    bench.config["tags"]["b"] = node("b")
    bench.reload(s=model({"a": 2, "b": 1}))
    bench.run(20, b=3)

    def told(tick):
        asked = bench.command("explain", "s", "--since", iso(at(10)), "--at", iso(at(tick)), "--json")
        return json.loads(asked.output)

    assert told(35)["parts"] == approx({"a": 20, "model": 0.5, "correction": 0})
    assert told(35)["readings"] == {"a": [5, 15]}
    assert told(55)["notes"][-1].startswith("b was not read before")


def test_a_result_is_a_check_on_an_analyser_that_works(bench, model):
    bench.config["tags"]["y"] = node("y")
    bench.start(s=model({"a": 1}, **ANALYSER))
    bench.run(80, a=wave, y=lambda tick: wave(tick) + 0.5)
    agreeing = bench.enter("s", wave(20) + 0.6, at(20))
    assert (agreeing.exit_code, "agrees with it" in agreeing.output) == (0, True)
    assert bench.run(1)[0].quality == "good"
    assert "disagrees with it" in bench.enter("s", wave(40) + 5, at(40)).output
    bench.reload(s=model({"a": 1}, offset=0.1, **ANALYSER))
    disputed = bench.run(30)[-1]
    assert (disputed.value, disputed.reason) == (near(wave(110) + 0.5), "reference_disagrees")
    told = json.loads(bench.command("explain", "s", "--at", iso(at(110)), "--json").output)
    assert (told["reference"]["sampled"], told["reference"]["value"]) == (
        iso(at(109)),
        approx(wave(109) + 0.5),
    )
    bench.run(10, y=None)
    assert "applied" in bench.enter("s", wave(118) + 0.9, at(118)).output
    assert bench.run(20, y=lambda tick: wave(tick) + 0.5)[-1].reason == "reference_disagrees"
    bench.command("export", "s", "-o", bench.folder / "x.csv")
    assert pl.read_csv(bench.folder / "x.csv")["y"][40] == approx(wave(40) + 0.5)
    bench.command("correction", "s", "--accept")
    assert bench.run(1)[0].quality == "good"
    assert [result.verdict for result in bench.lookback.references("s")] == ["checked", "applied"]


def test_a_check_on_an_analyser_that_came_as_a_message_is_audited_and_outlives_the_journal(bench, model):
    bench.config["tags"]["y"] = node("y")
    bench.start(s=model({"a": 1}, **ANALYSER))
    bench.run(40, a=wave, y=wave)
    bench.offer("s", at(35), wave(35) + 5)
    assert bench.run(1)[0].reason == "reference_disagrees"
    assert [line["event"] for line in bench.audit if "sampled" in line] == ["disputed"]
    bench.kill()
    (bench.folder / "state" / "journal.sqlite").write_bytes(b"damaged" * 1000)
    bench.start()
    assert bench.run(3)[-1].reason == "reference_disagrees"


def test_a_typing_error_is_in_no_figure(bench, model):
    file, rival = (model({"a": 1}, offset=offset, **STRICT_LAB) for offset in (0, 0.1))
    bench.start(s={"model": file, "candidate": str(rival)})
    bench.run(60, a=wave)
    for tick, error in [(10, 0.2), (20, 0.2), (40, 0.2), (30, 300), (50, 400)]:
        bench.offer("s", at(tick), wave(tick) + error)
    status = bench.status()
    assert (status.health["week"].references, status.health["week"].rmse_before) == (3, approx(0.2))
    assert status.candidate.health.rmse_before == approx(0.1)
    assert status.reference.time * 10**6 == at(40)
    assert len(bench.gateway._sinks.overview.past.trend("s", 3600, 100).references) == 3


def test_a_refuted_result_leaves_no_trace(bench, model):
    bench.start(s=model({"a": 1}, **STRICT_LAB), spared=model({"b": 1}, **STRICT_LAB | budgeted({"b": 1})))
    bench.run(60, a=wave, b=wave)
    bench.offer("s", at(20), wave(20) + 30)
    for name in ("s", "spared"):
        for tick in (10, 30):
            bench.offer(name, at(tick), wave(tick) + 0.2)
    bench.run(1)
    last = bench.published[-1]
    assert (last.value[0], last.upper[0], last.quality[0]) == (last.value[1], last.upper[1], "good")


def test_a_reload_by_order_names_its_user_and_its_refusal(bench, model):
    bench.start(s=model({"a": 1}))
    bench.run(3, a=1)
    bench.configure({"s": model({"a": 2})})
    assert not send(bench.folder / "state", Order("reload", user="engineer", note="new catalyst")).refusal
    signed = [(line["event"], line["user"], line["note"]) for line in bench.audit[-2:]]
    assert signed == [("reload", "engineer", "new catalyst"), ("model", "engineer", "new catalyst")]
    bench.configure({"s": model({"nowhere": 1})})
    assert "needs a node" in send(bench.folder / "state", Order("reload")).refusal
