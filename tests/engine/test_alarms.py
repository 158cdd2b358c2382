"""References that disagree, references during faults, spot checks and ageing."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.signal import lfilter

from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block
from softgauge_edge.sensor.spec import Ageing, Correction, Fallback, Liveness, Witness
from tests.engine.driving import COLUMNS, bind, block, nan, reasons, run
from tests.engine.test_budget import half_widths, with_fault
from tests.sensors import bias_reference, budgeted, equal_to, plain_input, sized_input

SECOND = 10**9
WEIGHTS = {"a": 1.0}
RANDOM = np.random.default_rng(0)
TRUTH = 6 * np.sin(np.arange(600) / 9) + 2 * np.sin(np.arange(600) / 4)
NOISE = RANDOM.normal(0, 0.1, 600)
FILTER = Correction(variances=(0.3, 0.3), time_constants=(400.0, 30.0), noise=0.01, limit=50.0, drift=3.0)
STEADY = Correction(variances=(0.1,), time_constants=(1e4,), noise=0.1, limit=50.0, drift=3.0)


def analyser(**fields):
    reference = bias_reference(1, 1, ride_through=30, correction=FILTER, **fields)
    return bind(WEIGHTS, reference=reference, **budgeted(WEIGHTS))


def laboratory(**budget):
    return bind(WEIGHTS, reference=bias_reference(10, 2, correction=STEADY), **budgeted(WEIGHTS, **budget))


def every_tenth(values):
    return np.where(np.arange(len(values)) % 10 == 0, values, nan)


def covers(estimates, values, rows):
    return ((estimates.lower[:, 0] <= values) & (values <= estimates.upper[:, 0]))[rows].all()


def test_an_analyser_that_steps_is_named_until_it_agrees_again_and_the_interval_covers_both():
    reading = with_fault(TRUTH, slice(100, 400), TRUTH[100:400] - 8) + NOISE
    estimates = run(analyser(), a=TRUTH, y=reading)
    found = reasons(estimates)
    assert (set(found[5:100]), set(found[110:400]), set(found[450:])) == ({"ok"}, {"drift:y"}, {"ok"})
    assert "ok" not in found[101:430]
    assert covers(estimates, TRUTH, slice(101, 400)) and covers(estimates, reading, slice(101, 400))
    np.testing.assert_array_equal(estimates.uncorrected[:, 0], TRUTH)


@pytest.mark.parametrize(("timing", "alarmed"), [(5.0, False), (0.0, True)])
def test_an_analysers_lag_raises_no_alarm_at_a_step_that_the_model_makes_too(timing, alarmed):
    """Of its 25 ticks of delay, 5 are a lag, so the step shows before the whole delay has passed."""
    truth, weights = 20.0 * (np.arange(300) >= 100), {"a": 10.0}
    reading = np.r_[np.zeros(20), lfilter([1 / 6], [1, -5 / 6], truth)[:-20]] + NOISE[:300]
    reference = bias_reference(1, 0, ride_through=30, correction=replace(FILTER, drift=10.0))
    binding = bind(weights, reference=reference, analyser_delay=25, **budgeted(weights, timing=timing))
    estimates = run(binding, a=truth / 10, y=reading)
    assert any(reason.startswith("drift") for reason in reasons(estimates)[:125]) == alarmed


@pytest.mark.parametrize(("step", "reason", "flag"), [(4.0, "ok", "jumped:y"), (8.0, "drift:y", "drift:y")])
def test_a_slow_analysers_own_leap_stays_in_the_interval_until_it_leaps_back(step, reason, flag):
    quiet = Correction(variances=(0.01,), time_constants=(1e4,), noise=0.01, limit=50.0, drift=12.0, calm=3)
    binding = bind(WEIGHTS, reference=bias_reference(10, 2, correction=quiet), **budgeted(WEIGHTS))
    truth = TRUTH / 20
    reading = with_fault(truth, slice(100, 400), truth[100:400] + step) + NOISE
    estimates = run(binding, a=truth, y=every_tenth(reading))
    assert (set(reasons(estimates)[120:400]), estimates.flags[300, 0]) == ({reason}, (flag,))
    assert covers(estimates, truth + 0.1, slice(120, 400)) and covers(estimates, reading, slice(120, 400))
    assert estimates.flags[-1, 0] == () and half_widths(estimates)[-1] < 1


def test_a_step_that_two_lab_results_agree_on_is_followed_and_stays_in_the_interval_until_it_is_accepted():
    quiet = Correction(variances=(0.01,), time_constants=(1e4,), noise=0.01, limit=50.0, drift=12.0)
    binding = bind(WEIGHTS, reference=bias_reference(10, 2, correction=quiet), **budgeted(WEIGHTS))
    truth, engine = TRUTH / 20, Engine([binding], 0)
    whole = block(a=truth, y=every_tenth(with_fault(truth, slice(100, None), truth[100:] + 4)))
    estimates = engine.run(whole.part(0, 400))
    assert estimates.value[120:, 0] == pytest.approx(truth[120:400] + 4, abs=0.1)
    assert covers(estimates, truth[:400] + 0.1, slice(120, 400))
    engine.correctors["s"].accept()
    assert half_widths(engine.run(whole.part(400, 600))).max() < 1


@pytest.mark.parametrize("step", [2.0, 2.5, 3.0, 3.5, 4.0])
def test_a_leap_that_was_held_back_is_never_followed_without_a_trace(step):
    estimates = run(analyser(), a=TRUTH, y=with_fault(TRUTH, slice(100, None), TRUTH[100:] + step) + NOISE)
    assert "reference_disagrees" in estimates.flags[101, 0]
    assert covers(estimates, TRUTH + 0.1, slice(101, None))


def test_the_alarm_stays_while_a_gap_wavers_about_its_limit():
    gap = np.minimum(np.arange(600) / 50, 3) + 0.5 * np.sin(np.arange(600) / 20)
    found = reasons(run(analyser(), a=TRUTH, y=TRUTH + gap + NOISE))
    assert set(found[found.index("drift") :]) == {"drift"}


def test_an_accepted_gap_is_good_keeps_its_correction_and_survives_a_restart():
    engine = Engine([analyser()], 0)
    whole = block(a=TRUTH, y=TRUTH + NOISE + 8 * (np.arange(600) > 50) + 8 * (np.arange(600) > 500))
    engine.run(whole.part(0, 200))
    assert engine.correctors["s"].standing().alarm
    engine.correctors["s"].accept()
    later = Engine(engine.bindings, 200)
    later.restore("s", engine.snapshot("s"))
    estimates = later.run(whole.part(200, 600))
    assert (set(reasons(estimates)[:300]), reasons(estimates)[-1]) == ({"ok"}, "drift:y")
    np.testing.assert_allclose(estimates.value[:300, 0], TRUTH[200:500] + 8, atol=0.5)


def test_an_analyser_that_is_stuck_with_its_noise_on_is_named_and_no_longer_followed():
    reading = with_fault(TRUTH, slice(200, 450), TRUTH[200]) + NOISE
    estimates = run(analyser(liveness=Liveness(span=8.0, floor=1.0)), a=TRUTH, y=reading)
    found = reasons(estimates)
    assert (set(found[5:200]), set(found[240:450]), set(found[540:])) == ({"ok"}, {"frozen:y"}, {"ok"})
    assert covers(estimates, TRUTH, slice(240, 450))


def test_an_analyser_that_is_stiller_than_any_loop_holds_it_is_stuck_though_the_model_rests():
    wander = np.sin(np.arange(600) / 4)
    reading = with_fault(wander, slice(200, 450), 0) + 0.01 * NOISE
    liveness = Liveness(span=8.0, floor=1.0, cancelled=2.0, quiet=0.02, patience=30)
    found = reasons(run(analyser(liveness=liveness), a=0, y=reading))
    assert "frozen:y" not in found[:230] + found[480:] and set(found[270:450]) == {"frozen:y"}


def test_an_analyser_that_has_yet_to_show_a_sudden_move_is_not_stuck():
    truth = 20.0 * (np.arange(600) // 200 % 2)
    reference = bias_reference(
        1, 1, ride_through=30, correction=FILTER, liveness=Liveness(span=8.0, floor=1.0)
    )
    binding = bind({"a": 1.0}, reference=reference, analyser_delay=12)
    assert set(reasons(run(binding, a=truth, y=np.roll(truth, 12) + NOISE))[20:]) == {"ok"}


def test_a_result_that_is_held_back_puts_the_next_shift_in_doubt():
    truth = TRUTH + 2.9 * (np.arange(600) > 95)
    estimates = run(laboratory(), a=TRUTH, y=every_tenth(truth))
    assert reasons(estimates)[101:113] == ["ok", *["reference_disagrees"] * 10, "ok"]
    assert covers(estimates, truth, slice(102, None))


@pytest.mark.parametrize(
    ("reference", "frozen", "widest"), [(True, False, 4), (True, True, 51), (False, False, 4)]
)
def test_a_typing_error_makes_the_estimate_uncertain_but_does_not_size_its_interval(
    reference, frozen, widest
):
    checked = bind(WEIGHTS, **budgeted(WEIGHTS, ageing=Ageing(correction=STEADY)))
    widths = []
    for typed in (776.0, 7760.0):
        engine = Engine([laboratory() if reference else checked], 0)
        engine.run(block(a=np.zeros(5), y=[0.0, nan, nan, nan, nan]))
        engine.correctors["s"].freeze(frozen)
        engine.correctors["s"].offer(3 * SECOND, typed)
        estimates = engine.run(block(5, a=np.zeros(5)))
        assert set(reasons(estimates)) == {"reference_disagrees"} and abs(estimates.value[-1, 0]) < 0.1
        widths.append(half_widths(estimates)[-1])
    assert widths[0] == pytest.approx(widths[1], rel=0.01) and widths[0] < widest


def test_an_amended_typing_error_leaves_no_trace():
    engines = [Engine([laboratory()], 0) for _ in range(2)]
    for engine, values in zip(engines, ([70.0, 0.5], [0.5, 0.5]), strict=True):
        for value in values:
            engine.run(block(engine.tick, a=np.zeros(5)))
            engine.correctors["s"].offer(3 * SECOND, value)
    amended, clean = (engine.run(block(10, a=np.zeros(5))) for engine in engines)
    assert reasons(amended) == reasons(clean) == ["ok"] * 5
    np.testing.assert_array_equal(amended.upper, clean.upper)
    assert engines[0].correctors["s"].standing() == engines[1].correctors["s"].standing()


def test_a_withdrawn_result_leaves_no_trace():
    engine = Engine([laboratory()], 0)
    engine.run(block(a=np.zeros(5), y=[1.0, nan, nan, nan, nan]))
    for time in (0, SECOND):
        engine.correctors["s"].offer(time, None)
    estimates = engine.run(block(5, a=[0.0]))
    assert (estimates.value[0, 0], reasons(estimates)) == (0, ["reference_overdue"])
    assert [outcome.verdict for outcome in engine.outcomes()] == ["applied", "withdrawn", "unknown"]


@pytest.mark.parametrize("fault", [-30.0, 15.0])
def test_results_during_an_inputs_fault_teach_the_correction_nothing(fault):
    signal = np.zeros(200)
    estimates = run(laboratory(), a=with_fault(signal, slice(95, 125), fault), y=every_tenth(signal))
    assert np.abs(estimates.value[125:]).max() < 0.05
    assert set(reasons(estimates)[125:]) == {"ok"}


def test_an_analysers_leap_that_a_move_of_the_plant_hides_stays_in_the_interval():
    truth = with_fault(TRUTH, slice(100, None), TRUTH[100:] - 2.5)
    reading = with_fault(truth, slice(100, 400), truth[100:400] + 2.5) + NOISE
    estimates = run(analyser(), a=truth, y=reading)
    assert half_widths(estimates)[110:400] == pytest.approx(2.5, abs=0.3)
    assert estimates.flags[300, 0] == ("reference_disagrees",)
    assert estimates.flags[-1, 0] == ()


def test_results_settle_a_steady_excursion_while_it_lasts():
    signal = np.zeros(200)
    estimates = run(laboratory(), a=with_fault(signal, slice(95, None), 12.0), y=every_tenth(signal))
    assert abs(estimates.value[-1, 0]) < 0.5
    assert half_widths(estimates)[-1] < half_widths(estimates)[96] / 3
    assert "out_of_range:a" in estimates.flags[-1, 0]


@pytest.mark.parametrize(("truth", "last"), [(0.0, "out_of_range:a"), (12.0, "ok")])
def test_an_error_that_results_have_found_in_an_excursion_may_change_before_the_next(truth, last):
    binding = bind(
        WEIGHTS, reference=bias_reference(10, 2, correction=STEADY), recent=0.3, **budgeted(WEIGHTS)
    )
    a, y = (with_fault(np.zeros(200), slice(95, None), level) for level in (12.0, truth))
    estimates = run(binding, a=a, y=every_tenth(y))
    assert (estimates.value[-1, 0], reasons(estimates)[-1]) == (pytest.approx(truth, abs=0.5), last)


def test_a_sensor_is_uncertain_until_its_first_reference_and_late_ones_count_past_the_tolerance():
    results = with_fault(np.full(9000, nan), 5, 0.0)
    estimates = run(laboratory(tolerance=0.68), a=np.zeros(9000), y=results)
    found = reasons(estimates)
    assert (set(found[:7]), found[7], found[100], found[-1]) == (
        {"reference_overdue"},
        "ok",
        "ok",
        "reference_overdue",
    )
    assert estimates.flags[100, 0] == ("reference_overdue",)


def test_a_result_that_a_tag_shows_at_a_start_or_on_its_return_is_not_taken_for_new():
    engine = Engine([bind(WEIGHTS, held=True, reference=bias_reference())], 0)
    engine.run(block(a=0, y=[nan, nan, 9, 9, *[nan] * 10, 5, 5, 2]))
    assert [outcome.value for outcome in engine.outcomes()] == [2]


def test_a_refill_from_history_does_not_make_an_old_result_new():
    binding = bind(WEIGHTS, held=True, reference=bias_reference())
    live, replayed = Engine([binding], 0), Engine([Binding("s", binding.sensor, COLUMNS)], 0)
    for engine in (live, replayed):
        engine.run(block(a=np.ones(20), y=9.0))
    live.refill("s", replayed.snapshot("s").memories["inputs"])
    assert live.run(block(20, a=np.ones(3), y=9.0)).value[:, 0].tolist() == [1, 1, 1]


def test_a_sensor_ages_past_its_tolerance_until_a_spot_check():
    ageing = Ageing(correction=replace(STEADY, variances=(9.0,), drift=9.0), checked=0, weights=(0,))
    engine = Engine([bind(WEIGHTS, **budgeted(WEIGHTS, ageing=ageing, tolerance=2.0))], 0)
    young = engine.run(block(a=[0.0], y=5.0))
    old = engine.run(block(10**5, a=[0.0, 0.0], y=5.0))
    assert (reasons(young), reasons(old), old.value[-1, 0]) == (["ok"], ["aged"] * 2, 0)
    assert half_widths(old)[0] == pytest.approx(1.645 * 9.1**0.5)
    engine.correctors["s"].offer(10**5 * SECOND, 4.0)
    checked = engine.run(block(engine.tick, a=[0.0]))
    assert (checked.value[0, 0], reasons(checked)) == (pytest.approx(4, abs=0.1), ["ok"])
    assert half_widths(checked)[0] < 1.5 * half_widths(young)[0]


def test_a_sensor_with_no_budget_takes_a_spot_check_too():
    engine = Engine([bind(WEIGHTS)], 0)
    engine.run(block(a=[0.0]))
    engine.correctors["s"].offer(0, 1.0)
    assert engine.run(block(1, a=[0.0])).value[0, 0] == pytest.approx(0.5, abs=0.01)


def test_a_late_result_is_matched_by_another_engine_and_tells_what_was_published():
    binding = laboratory()
    live = Engine([Binding("s", binding.sensor, COLUMNS, recorded=True)], 0)
    scratch = Engine([binding], 0)
    live.run(block(a=TRUTH[:100]))
    scratch.run(block(a=TRUTH[:11]))
    corrector = live.correctors["s"]
    corrector.offer(10 * SECOND, TRUTH[10] + 0.4)
    corrector.supply(10 * SECOND, scratch.correctors["s"].match(10))
    estimates = live.run(block(100, a=[0.0]))
    corrector.offer(100 * SECOND, 0.3)
    late, matched, prompt = live.outcomes()
    assert (late.verdict, matched.verdict, matched.estimate) == ("waiting", "applied", TRUTH[10])
    assert prompt.published == estimates.value[0, 0] == pytest.approx(0.2, abs=0.01)
    assert prompt.half_width == pytest.approx(half_widths(estimates)[0])


def test_a_dead_minor_input_silences_no_result():
    weights = {"a": 1.0, "b": 0.24}
    binding = bind(weights, reference=bias_reference(10, 2, correction=STEADY), **budgeted(weights))
    estimates = run(binding, a=TRUTH, b=nan, y=every_tenth(TRUTH + 20 * (np.arange(600) > 95)))
    assert "ok" not in reasons(estimates)[102:]
    assert estimates.value[-1, 0] == pytest.approx(TRUTH[-1] + 20, abs=1)


def test_a_restart_forgets_neither_a_dead_analyser_nor_a_stuck_one():
    binding = analyser(liveness=Liveness(span=8.0, floor=1.0))
    for fault, first, last in [(nan, "riding_through:y", "analyser_lost:y"), (TRUTH[200], *["frozen:y"] * 2)]:
        whole = block(a=TRUTH, y=with_fault(TRUTH, slice(200, None), fault) + NOISE)
        before, after = Engine([binding], 0), Engine([binding], 300)
        before.run(whole.part(0, 300))
        after.restore("s", before.snapshot("s"))
        rest = whole.part(400, 600)
        found = reasons(after.run(Block(1000, rest.values, rest.doubtful)))
        assert (found[0], found[-1], "ok" in found) == (first, last, False)


@pytest.mark.parametrize("accepted", [True, False])
def test_a_correction_that_gets_no_more_results_stays_inside_the_interval(accepted):
    engine = Engine([laboratory()], 0)
    engine.run(block(a=np.zeros(100), y=every_tenth(np.full(100, 2.9))))
    if accepted:
        engine.correctors["s"].accept()
    estimates = engine.run(block(20_000, a=[0.0]))
    assert covers(estimates, 2.9, 0)
    assert (estimates.value[0, 0] == pytest.approx(2.9, abs=0.05)) == accepted


def test_a_leap_of_the_analyser_alone_raises_the_alarm_below_the_drift_limit():
    calm = np.zeros(600)
    found = reasons(run(analyser(), a=calm, y=with_fault(calm, slice(100, 400), 2.4) + NOISE))
    assert (set(found[110:400]), set(found[450:])) == ({"drift:y"}, {"ok"})


def test_a_leap_is_not_forgotten_when_the_models_own_error_happens_to_offset_it():
    wander = -2 * np.sin(np.pi * np.clip((np.arange(2400) - 200) / 2000, 0, 1)) ** 2
    noise = np.random.default_rng(0).normal(0, 0.05, 2400)
    correction = replace(STEADY, variances=(1.0,), time_constants=(400.0,), noise=0.01, drift=4.0)
    binding = bind(WEIGHTS, reference=bias_reference(1, 1, ride_through=30, correction=correction))
    estimates = run(binding, a=np.zeros(2400), y=wander + noise + 2.4 * (np.arange(2400) >= 100))
    inside = (estimates.lower[:, 0] <= wander) & (wander <= estimates.upper[:, 0])
    assert inside[110:].mean() > 0.9


def test_a_purge_does_not_hide_the_alarm_from_a_controller_that_rides_through():
    calm = np.zeros(400)
    purged = with_fault(with_fault(calm, slice(100, 400), 2.4), slice(200, 210), nan)
    assert set(reasons(run(analyser(), a=calm, y=purged + NOISE[:400]))[110:]) == {"drift:y"}


def test_a_frozen_correction_is_still_contradicted():
    engine = Engine([laboratory()], 0)
    engine.run(block(a=np.zeros(30), y=every_tenth(np.zeros(30))))
    engine.correctors["s"].freeze(True)
    estimates = engine.run(block(30, a=np.zeros(20), y=every_tenth(np.full(20, 20.0))))
    assert (estimates.value[-1, 0], reasons(estimates)[-1]) == (0, "reference_disagrees")
    assert covers(estimates, 20, -1)


def test_a_startling_spot_check_leaves_both_values_open_until_it_is_accepted():
    ageing = Ageing(correction=replace(STEADY, variances=(0.0,), drift=9.0))
    engine = Engine([bind(WEIGHTS, **budgeted(WEIGHTS, ageing=ageing))], 0)
    engine.run(block(a=[0.0]))
    engine.correctors["s"].offer(0, 3.0)
    estimates = engine.run(block(1, a=[0.0]))
    assert (
        reasons(estimates) == ["reference_disagrees"] and covers(estimates, 0, 0) and covers(estimates, 3, 0)
    )
    engine.correctors["s"].accept()
    estimates = engine.run(block(2, a=[0.0]))
    assert (estimates.value[0, 0], estimates.flags[0, 0]) == (pytest.approx(3, abs=0.1), ())


def test_an_amendment_may_overtake_the_result_that_it_amends():
    engine = Engine([laboratory()], 0)
    engine.run(block(a=[0.0], y=70.0))
    engine.correctors["s"].offer(0, 0.4)
    assert engine.run(block(1, a=np.zeros(5))).value[-1, 0] == pytest.approx(0.2, abs=0.01)


def test_a_sensor_that_reads_its_own_target_does_not_echo_a_lie_as_good():
    binding = bind(
        {"a": 0.0, "y": 1.0},
        inputs=[plain_input("y", ride_through=20)],
        fallback_weights={"a": 1.0},
        fallback=Fallback(half_width=1.0, memory=50.0, drift=3.0),
    )
    gap = with_fault(np.zeros(600), slice(100, 400), 3 + np.sin(np.arange(300) / 9))
    estimates = run(binding, a=TRUTH, y=TRUTH + gap)
    assert (set(reasons(estimates)[102:425]), set(reasons(estimates)[435:])) == ({"drift:y"}, {"ok"})
    assert covers(estimates, TRUTH, slice(102, 400))


def test_references_settle_an_excursion_though_its_size_varies_a_little():
    fields = budgeted(WEIGHTS, inputs=[sized_input("a", relations=[equal_to("a", "b")])], negligible=1.0)
    binding = bind(
        WEIGHTS, reference=bias_reference(10, correction=FILTER), witnesses=(Witness(name="b"),), **fields
    )
    results = np.where(np.arange(200) % 10 == 0, 4.0, nan)
    estimates = run(binding, a=4.0, b=-4 + NOISE[:200], y=results)
    assert estimates.flags[-1, 0] == ("outside_envelope:a",) and set(reasons(estimates)[20:]) == {"ok"}


def test_a_fallbacks_error_is_followed_while_it_lasts_and_raises_no_alarm():
    weights = {"a": 1.0, "b": 1.0}
    binding = bind(
        weights,
        reference=bias_reference(1, 1, ride_through=30, correction=FILTER),
        fallback_weights={"b": 1.0},
        fallback=Fallback(half_width=20.0, memory=500.0),
        **budgeted(weights, inputs=[sized_input("a", ride_through=100)]),
    )
    rising = np.clip(np.arange(300) - 100, 0, 60) / 10
    estimates = run(binding, a=with_fault(rising, slice(100, 160), nan), b=0, y=rising + NOISE[:300])
    assert np.abs(estimates.value[:, 0] - rising).max() < 1
    assert set(reasons(estimates)[160:]) == {"ok"}


def test_an_analyser_that_leaps_beyond_the_limit_and_straight_back_costs_little_more_than_that():
    reference = bias_reference(1, 1, ride_through=30, correction=replace(FILTER, limit=20.0))
    reading = with_fault(TRUTH, slice(100, 115), 40.0) + NOISE
    found = reasons(run(bind(WEIGHTS, reference=reference, **budgeted(WEIGHTS)), a=TRUTH, y=reading))
    assert "ok" not in found[101:116] and set(found[155:]) == {"ok"}


def test_witnesses_make_no_estimate_uncertain_that_an_analyser_keeps_right():
    inputs = [sized_input("a", relations=[equal_to("a", "b")])]
    reference = bias_reference(1, 4, ride_through=30, correction=FILTER)
    binding = bind(
        WEIGHTS, reference=reference, witnesses=(Witness(name="b"),), **budgeted(WEIGHTS, inputs=inputs)
    )
    estimates = run(binding, a=TRUTH, b=TRUTH + np.arange(600) / 100, y=TRUTH + NOISE)
    assert (set(reasons(estimates)[10:]), estimates.flags[-1, 0]) == ({"ok"}, ("outside_envelope:a",))
