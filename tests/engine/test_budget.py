import numpy as np
import pytest
from msgspec.structs import replace

from softgauge_edge.engine.core import Engine
from softgauge_edge.engine.quality import BAD, GOOD
from softgauge_edge.engine.weighing import Weighing
from softgauge_edge.sensor.spec import Feature, Probe
from tests.engine.driving import bind, block, in_chunks, nan, reasons, run
from tests.sensors import budgeted, plain_input, sized_input

MOVING = 5 * np.sin(np.arange(300) / 3)


def sized(weights, **budget):
    return bind(weights, **budgeted(weights, **budget))


def half_widths(estimates):
    return (estimates.upper - estimates.lower)[:, 0] / 2


def with_fault(values, rows, fault):
    values = values.copy()
    values[rows] = fault
    return values


@pytest.mark.parametrize("fault", [-18.0, 1e30, nan])
def test_a_fault_counts_for_as_long_as_it_is_in_the_lags_and_filters(fault):
    binding, signal = sized({Feature(input="a", lag=10, tau=8.0): 20.0}), MOVING / 4
    healthy = run(binding, a=signal, b=0)
    faulty = run(binding, a=with_fault(signal, slice(100, 106), fault))
    error = np.abs(faulty.value - healthy.value)[:, 0]
    assert error[120] > 3
    assert (error <= 3 * half_widths(faulty))[100:].all()
    assert reasons(faulty)[117] == ("held:a" if np.isnan(fault) else "out_of_range:a")
    assert set(reasons(faulty)[180:]) == {"ok"}
    assert faulty.flags[-1, 0] == ()


@pytest.mark.parametrize("cuts", [[], [104, 130], range(300)])
def test_a_doubt_whose_effect_passes_through_zero_is_not_spent(cuts):
    weights = {Feature(input="a", tau=4.0): 3.0, Feature(input="a", tau=40.0): -3.0}
    binding, signal = sized(weights), MOVING / 4
    whole = block(a=with_fault(signal, slice(100, 112), -18.0))
    faulty = in_chunks(Engine([binding], 0), whole, cuts)
    error = np.abs(faulty.value - run(binding, a=signal).value)[:, 0]
    assert error[112:125].min() < 1 and error[130] > 3
    assert (error <= 3 * half_widths(faulty))[100:].all()
    np.testing.assert_allclose(faulty.upper, Engine([binding], 0).run(whole).upper)


def test_the_trace_of_a_doubt_in_a_slow_filter_is_soon_weighed_no_more(monkeypatch):
    binding, signal = sized({"a": 1.0, Feature(input="a", tau=200.0): 0.01}), np.tile(MOVING / 4, 4)
    engine, whole = Engine([binding], 0), block(a=with_fault(signal, slice(1000, 1006), -18.0))
    assert reasons(in_chunks(engine, whole.part(0, 1030), [1006, 1020]))[1003] == "out_of_range:a"
    monkeypatch.setattr(Weighing, "_effects", lambda *_: pytest.fail("the model was run for a spent doubt"))
    assert set(reasons(engine.run(whole.part(1030, 1200)))) == {"ok"}


def test_a_fault_that_does_not_matter_is_flagged_and_good():
    estimates = run(sized({"a": 1.0, "b": 0.05}), a=[0, 0, 12], b=[0, 12, 12])
    assert reasons(estimates) == ["ok", "ok", "out_of_range:a"]
    assert estimates.flags[1:, 0].tolist() == [("out_of_range:b",), ("out_of_range:b", "out_of_range:a")]
    np.testing.assert_allclose(half_widths(estimates), np.hypot(1, [0, 0.6, np.hypot(0.6, 12)]))


def test_a_tag_that_creeps_out_of_range_is_doubted_by_its_excess_alone():
    estimates = run(sized({"a": 1.0}), a=[9.9, 10.4, 13.0])
    assert reasons(estimates) == ["ok", "ok", "out_of_range:a"]


def test_a_minor_input_is_done_without_and_a_main_one_is_not():
    binding = sized({"a": 1.0, "b": 0.1})
    minor = run(binding, a=MOVING, b=with_fault(MOVING, slice(10, None), nan))
    assert (minor.quality == GOOD).all()
    assert minor.flags[-1, 0] == ("held:b",)
    assert half_widths(minor)[-1] == pytest.approx(np.hypot(1, 0.8))
    np.testing.assert_allclose(minor.value[10:, 0], MOVING[10:] + 0.1 * MOVING[9])
    main = run(binding, a=with_fault(MOVING, slice(10, None), nan), b=MOVING)
    assert set(reasons(main)[16:]) == {"unavailable:a"}


def test_a_minor_input_that_is_dead_from_the_start_stands_at_its_mean():
    estimates = run(sized({"a": 1.0, "b": 0.1}), a=[3.0], b=nan)
    assert (estimates.value[0, 0], reasons(estimates)) == (3, ["ok"])
    assert half_widths(estimates)[0] == pytest.approx(np.hypot(1, 0.8))


def test_minor_inputs_that_matter_together_make_it_bad():
    estimates = run(sized({"a": 1.0, "b": 0.2, "c": 0.2}), a=MOVING[:9], b=[0] + [nan] * 8, c=[0] + [nan] * 8)
    assert estimates.quality[:, 0].tolist() == [GOOD] * 7 + [BAD] * 2


def test_a_dead_or_late_link_is_uncertain_at_once_and_then_bad():
    binding, dead = sized({Feature(input="a", lag=3): 0.01, "b": 0.01}), [0] * 5 + [nan] * 7
    assert [reason[:4] for reason in reasons(run(binding, a=dead, b=dead))[4:]] == [
        "ok",
        *["held"] * 6,
        "unav",
    ]
    assert reasons(run(binding, a=[0], b=0, doubtful=["a", "b"]))[0].startswith("input_uncertain")


def test_a_watched_tag_in_a_new_state_is_uncertain_and_its_loss_is_only_a_flag():
    estimates = run(sized({"a": 1.0}, inputs=[sized_input("c")]), a=MOVING[:9], c=[12] + [nan] * 8)
    assert (reasons(estimates)[0], reasons(estimates)[-1]) == ("out_of_range:c", "ok")
    assert estimates.flags[-1, 0] == ("unverified:c",)


def test_buffers_that_are_filling_matter_by_what_they_lack():
    estimates = run(
        sized({Feature(input="a", lag=64): 1.0, Feature(input="b", lag=200): 0.05}), a=MOVING, b=0
    )
    assert (reasons(estimates)[60], reasons(estimates)[70]) == ("refilling:a", "ok")
    assert estimates.flags[70, 0] == ("refilling:b",)


def test_the_references_own_accuracy_widens_the_interval():
    assert half_widths(run(sized({"a": 1.0}, accuracy=2.0), a=[0]))[0] == pytest.approx(np.hypot(1, 2))


def test_the_interval_allows_for_the_analysers_timing_while_the_estimate_moves():
    ramp = np.r_[np.zeros(20), np.arange(40) / 10, np.full(40, 4.0)]
    resting, moving, settled = half_widths(run(sized({"a": 10.0}, timing=3.0), a=ramp))[[10, 55, -1]]
    assert resting == pytest.approx(1) and settled == pytest.approx(1)
    assert moving == pytest.approx(np.hypot(1, 2.5), rel=0.02)


def test_the_interval_allows_for_a_peak_that_the_analyser_flattens():
    wave, ticks = np.sin(np.arange(400) / 6), np.arange(200, 400)
    widths = half_widths(run(sized({"a": 10.0}, timing=3.0), a=np.r_[np.zeros(20), wave]))[20 + ticks]
    assert widths.min() > 1.4


def test_a_fading_trace_is_weighed_seldom_and_never_for_less_than_it_is(monkeypatch):
    binding, readings = sized({Feature(input="a", tau=100.0): 20.0}), with_fault(MOVING, slice(50, 55), nan)
    weighed, effects = [], Weighing._effects
    monkeypatch.setattr(Weighing, "_effects", lambda *given: weighed.append(1) or effects(*given))
    seldom = half_widths(in_chunks(Engine([binding], 0), block(a=readings), range(300)))[210:]
    count = len(weighed)
    monkeypatch.setattr("softgauge_edge.engine.weighing.WEIGHINGS", 1000)
    always = half_widths(in_chunks(Engine([binding], 0), block(a=readings), range(300)))[210:]
    assert 4 * count < len(weighed) - count and always.min() > 1.001
    # At these ages it is held for 32 ticks at most, in which the filter fades by this much.
    assert (seldom >= always - 1e-9).all() and (seldom <= always * np.exp(32 / 100)).all()


def test_a_fault_whose_effect_is_unknown_is_uncertain_until_it_has_left_the_filters():
    binding = bind({Feature(input="a", tau=10.0): 1.0}, inputs=[plain_input("a", low=-10.0)])
    found = reasons(run(binding, a=with_fault(np.zeros(200), slice(50, 60), -15)))
    assert (set(found[50:85]), set(found[100:])) == ({"out_of_range:a"}, {"ok"})


def test_a_ramp_goes_over_from_another_value_inside_the_interval():
    engine = Engine([sized({"a": 1.0})], 0)
    engine.ramp("s", 8.0)
    estimates = engine.run(block(a=np.full(70, 2.0)))
    assert (estimates.value[0, 0], estimates.value[-1, 0]) == (8, 2)
    assert np.abs(np.diff(estimates.value[:, 0])).max() == pytest.approx(0.3)
    assert (estimates.lower[:, 0] <= 1 + 1e-9).all()


@pytest.mark.parametrize(("blind", "first"), [(5, 8), (70, 2)])
def test_a_ramp_waits_for_a_first_estimate_but_not_for_long(blind, first):
    engine = Engine([sized({"a": 1.0})], 0)
    engine.ramp("s", 8.0)
    engine.run(block(a=np.full(blind - 2, np.nan)))
    assert engine.run(block(blind - 2, a=[np.nan, np.nan, 2.0])).value[-1, 0] == first


def test_a_ramp_between_models_that_agree_follows_a_moving_process():
    engine = Engine([sized({"a": 1.0})], 0)
    engine.ramp("s", 8.0, own=8.0)
    assert engine.run(block(a=np.full(3, 2.0))).value[:, 0].tolist() == [2, 2, 2]


def test_a_leap_to_a_substitute_value_is_doubted_from_its_first_tick():
    weights, signal = {"a": 1.0, Feature(input="a", lag=9): 1.0}, MOVING / 5
    binding = bind(weights, **budgeted(weights, inputs=[sized_input("a", leap=1.0)]))
    faulty = run(binding, a=with_fault(signal, slice(100, 105), 9.0))
    error = np.abs(faulty.value - run(binding, a=signal).value)[:, 0]
    assert (faulty.quality[error > 1] != GOOD).all() and (error > 1).sum() == 10
    assert (reasons(faulty)[100], set(reasons(faulty)[120:])) == ("jumped:a", {"ok"})


def test_one_wrong_probe_of_three_is_a_flag_and_one_of_two_is_a_doubt():
    found = []
    for tags in ("abc", "ab"):
        voted = replace(sized_input("v"), probes=tuple(Probe(source=tag) for tag in tags), disagreement=1.0)
        found += [run(bind({"v": 1.0}, **budgeted({"v": 1.0}, inputs=[voted])), a=[0.0], b=8.0, c=8.1)]
    assert [reasons(each)[0] for each in found] == ["ok", "probes_disagree:v"]
    assert found[0].flags[0, 0] == ("probes_disagree:v",)


@pytest.mark.parametrize(("own", "during"), [(2.0, "ok"), (nan, "refilling")])
def test_a_ramp_is_good_only_if_its_step_was_taken_at_one_tick(own, during):
    engine = Engine([sized({"a": 1.0})], 0)
    engine.ramp("s", 8.0, own)
    assert reasons(engine.run(block(a=np.full(25, 2.0)))) == [during] * 20 + ["ok"] * 5
