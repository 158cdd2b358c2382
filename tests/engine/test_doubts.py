"""Is a reading true, how far off may it be, and does it matter now?"""

import numpy as np
import pytest
from msgspec.structs import replace

from softgauge_edge.engine.core import Engine
from softgauge_edge.sensor.spec import Difficulty, Dwell, Feature, Lead, Smoothness, Term, Witness
from tests.engine.driving import bind, block, nan, reasons, run
from tests.engine.test_budget import MOVING, half_widths, sized, with_fault
from tests.sensors import bias_reference, budgeted, equal_to, sized_input

NOISE = np.random.default_rng(0).normal(0, 0.02, 300)
SLOW = MOVING / 5
FROM_100 = slice(100, None)


def witnessed(*relations, **fields):
    """The estimate is `a`, for which `b` and `c` can vouch."""
    inputs = [sized_input("a", relations=relations or [equal_to("a", "b"), equal_to("a", "c")], **fields)]
    witnesses = (Witness(name="b"), Witness(name="c"))
    return bind({"a": 1.0}, witnesses=witnesses, **budgeted({"a": 1.0}, inputs=inputs))


def alone(**fields):
    return sized({"a": 1.0}, inputs=[sized_input("a", **fields)])


def biased(values, size, rows=FROM_100):
    return with_fault(values, rows, values[rows] + size)


def test_a_tag_that_sticks_with_its_noise_on_is_frozen_whatever_the_others_do_and_despite_a_spike():
    stuck = with_fault(MOVING, slice(100, 250), 2.0 + NOISE[:150])
    stuck[200] += 1
    found = reasons(run(sized({"a": 1.0, "b": 0.01}, floor=0.5), a=stuck, b=NOISE))
    assert (set(found[:110]), set(found[130:250]), set(found[260:])) == ({"ok"}, {"frozen:a"}, {"ok"})


def test_a_tag_that_moves_far_beyond_its_range_is_out_of_range_and_not_frozen():
    flags = run(alone(floor=0.5), a=biased(MOVING, 100)).flags[110:, 0]
    assert set(flags) == {("out_of_range:a",)}


def test_a_tag_that_becomes_noisy_is_doubted_and_one_that_moves_more_briskly_is_not():
    noisy = biased(SLOW, 60 * NOISE[50:200], slice(50, 200))
    estimates = run(alone(noise=0.1, leap=5.0), a=noisy)
    assert (set(reasons(estimates)[90:200]), set(reasons(estimates)[240:])) == ({"noisy:a"}, {"ok"})
    assert np.mean((np.abs(noisy - SLOW) < half_widths(estimates))[90:200]) > 0.85
    assert set(reasons(run(alone(noise=0.1), a=MOVING))) == {"ok"}


def test_a_stuck_tag_is_off_by_what_its_witnesses_say():
    stuck = with_fault(MOVING, FROM_100, NOISE[100:])
    estimates = run(witnessed(floor=0.5), a=stuck, b=MOVING, c=MOVING)
    assert (half_widths(estimates) > np.abs(stuck - MOVING))[100:].all()
    assert half_widths(estimates)[150:].min() < 1.5
    np.testing.assert_array_equal(estimates.value[:, 0], stuck)


@pytest.mark.parametrize(("witness", "last"), [(3.0, ()), (nan, ("frozen:a",))])
def test_a_tag_that_often_rests_may_rest_for_longer_while_its_witnesses_agree(witness, last):
    resting = sized_input("a", frozen=50, relations=[equal_to("a", "b")])
    resting = replace(resting, doubt=replace(resting.doubt, rests=True))
    binding = bind({"a": 1.0}, witnesses=(Witness(name="b"),), **budgeted({"a": 1.0}, inputs=[resting]))
    assert run(binding, a=3.0, b=witness + NOISE).flags[-1, 0] == last


def test_a_creep_is_doubted_from_its_limit_until_it_is_within_half_of_that():
    creep = np.r_[np.linspace(0, 3, 150), np.linspace(3, 0, 150)]
    estimates = run(witnessed(), a=MOVING + creep, b=MOVING, c=MOVING)
    flagged = np.flatnonzero([bool(flags) for flags in estimates.flags[:, 0]])
    assert (creep[flagged[0]], creep[flagged[-1]]) == pytest.approx((1, 0.5), abs=0.03)
    assert (reasons(estimates)[150], half_widths(estimates)[150]) == (
        "outside_envelope:a",
        pytest.approx(10**0.5),
    )


def test_a_residual_on_its_way_to_the_limit_widens_the_interval_with_no_flag():
    estimates = run(witnessed(replace(equal_to("a", "b"), effect=4.0)), a=[0.2, 0.8], b=0, c=0)
    assert estimates.flags[:, 0].tolist() == [(), ()]
    assert half_widths(estimates)[0] == pytest.approx(1) and half_widths(estimates)[1] > 1.5


def test_a_limit_that_allows_for_drifting_witnesses_does_not_put_off_the_widening():
    relation = replace(equal_to("a", "b", limit=4.0), effect=16.0)
    widths = [half_widths(run(witnessed(replace(relation, seen=s)), a=[0.8], b=0, c=0))[0] for s in (1, 0.25)]
    assert widths[0] == pytest.approx(1) and widths[1] > 1.5


def test_a_sole_witness_that_fails_to_a_wild_value_accuses_nobody():
    fields = budgeted({"a": 1.0}, inputs=[sized_input("a", relations=[equal_to("a", "b")])])
    binding = bind({"a": 1.0}, witnesses=(Witness(name="b", low=-9.0, high=9.0),), **fields)
    assert set(reasons(run(binding, a=MOVING, b=with_fault(MOVING, FROM_100, -50.0)))) == {"ok"}


@pytest.mark.parametrize("fault", [nan, 0.0, 1e30])
def test_a_faulty_witness_neither_raises_a_doubt_nor_hides_one(fault):
    broken = with_fault(MOVING + 9, slice(50, None), fault) - 9
    found = reasons(run(witnessed(), a=biased(MOVING, 4), b=broken, c=MOVING))
    assert (set(found[53:100]), set(found[100:])) == ({"ok"}, {"outside_envelope:a"})


def test_a_doubt_outlasts_the_loss_of_the_witnesses_that_raised_it():
    lost = with_fault(MOVING, slice(150, None), nan)
    binding = witnessed(equal_to("a", "b"), equal_to("a", "c", limit=9.0))
    assert set(reasons(run(binding, a=biased(MOVING, 4), b=lost, c=MOVING))[100:]) == {"outside_envelope:a"}


def test_of_two_inputs_that_part_only_one_is_taken_to_be_off():
    pair = [sized_input(one, relations=[equal_to(one, other)]) for one, other in ("ab", "ba")]
    estimates = run(sized({"a": 1.0, "b": -1.0}, inputs=pair), a=[3.0], b=-3.0)
    assert set(estimates.flags[0, 0]) == {"outside_envelope:a", "outside_envelope:b"}
    assert half_widths(estimates)[0] == pytest.approx(np.hypot(1, 6))


def twinned(**fields):
    """`a` and `b` are two probes, for which `c` can vouch. It also vouches for the input `d`."""
    probes = [
        sized_input(
            one,
            relations=[equal_to(one, other, limit=0.2, twin=True), equal_to(one, "c", limit=2.0, seen=0.3)],
            **fields,
        )
        for one, other in ("ab", "ba")
    ]
    other = sized_input("d", relations=[equal_to("d", "c")])
    weights, witnesses = {"a": 2.0, "b": 2.0, "d": 0.01}, (Witness(name="c"),)
    return bind(weights, witnesses=witnesses, **budgeted(weights, inputs=[*probes, other]))


@pytest.mark.parametrize(
    ("fields", "both"),
    [
        ({}, biased(SLOW, np.linspace(2, 5, 200))),
        ({"leap": 0.8}, biased(SLOW, 1.5)),
        ({"frozen": 5}, with_fault(SLOW, FROM_100, 1.0)),
        ({"floor": 0.02}, with_fault(SLOW, FROM_100, 1.9 + NOISE[100:])),
    ],
)
def test_probes_that_fail_together_do_not_vouch_for_each_other(fields, both):
    estimates = run(twinned(**fields), a=both, b=both, c=SLOW, d=SLOW)
    good, errors = np.array(reasons(estimates)) == "ok", 4 * np.abs(both - SLOW)
    assert good[:100].all() and good[140:].mean() < 0.5
    assert (errors <= 2.5 * half_widths(estimates))[140:][good[140:]].all()


def test_a_twin_clears_an_input_once_the_accuser_has_failed_another_test():
    estimates = run(twinned(), a=SLOW, b=SLOW, c=biased(SLOW, 5), d=SLOW)
    assert set(reasons(estimates)) == {"ok"}


def test_a_witness_that_has_failed_another_test_does_not_overrule_a_twin():
    off = biased(SLOW, 4)
    assert reasons(run(twinned(), a=off, b=SLOW, c=off, d=SLOW))[-1].startswith("outside_envelope")


def test_an_input_that_rests_far_longer_than_it_ever_did_is_frozen_until_it_is_moved():
    damper = np.repeat([0.0, 2, -1, 1, 1, 1, 1, 1, 3, 0], 30) + NOISE
    damper[200] += 3
    found = reasons(run(alone(dwell=Dwell(lag=8, band=0.1, ticks=60)), a=damper))
    assert (set(found[:155]), set(found[160:240]), set(found[246:])) == ({"ok"}, {"frozen:a"}, {"ok"})


def test_a_tag_that_moves_with_none_of_its_noise_is_frozen_until_that_is_back():
    input = sized_input("a")
    input = replace(input, doubt=replace(input.doubt, glide=Smoothness(band=0.002, ticks=12)))
    line = with_fault(SLOW + NOISE, slice(100, 200), np.linspace(0, 3, 100))
    flags = run(sized({"a": 1.0}, inputs=[input]), a=line).flags[:, 0]
    assert (set(flags[:112]), set(flags[115:200]), set(flags[205:])) == ({()}, {("frozen:a",)}, {()})


def test_the_interval_does_not_narrow_as_a_creep_passes_the_limit_and_enters_the_lags():
    weights = {Feature(input="a", lag=20): 4.0}
    inputs = [sized_input("a", relations=[replace(equal_to("a", "b", limit=1.0), effect=4.0)])]
    binding = bind(weights, witnesses=(Witness(name="b"),), **budgeted(weights, inputs=inputs))
    widths = half_widths(run(binding, a=SLOW + np.arange(300) / 150, b=SLOW))
    assert widths[150:].min() > widths[149] / 2


def test_the_quality_does_not_flicker_while_a_gap_to_the_witnesses_wavers_about_what_is_material():
    gap = np.minimum(np.arange(300) / 50, 1 + 0.15 * np.sin(np.arange(300) / 3))
    found = reasons(run(witnessed(equal_to("a", "b", limit=0.5)), a=SLOW + gap, b=SLOW))
    assert set(found[found.index("outside_envelope:a") :]) == {"outside_envelope:a"}


LEAD = Lead(terms=(Term(input="b", weights=(1, 0, -1, 0)),), brisk=0.3, pace=0.1, limit=0.4)


@pytest.mark.parametrize(
    "faulty",
    [lambda a: np.roll(a, 12), lambda a: a / 3, lambda a: np.convolve(a, np.ones(25) / 25, "same")],
    ids=["late", "short of span", "sluggish"],
)
def test_a_tag_that_sits_out_its_leaders_moves_is_frozen_until_it_follows_them_again(faulty):
    random, weights = np.random.default_rng(0), {"a": 1.0, "b": 0.01}
    leader = np.repeat(np.resize([-1.5, 1.5, 0], 36) + random.uniform(-0.3, 0.3, 36), 25)
    follower = leader + np.repeat(random.uniform(-3, 3, 10), 90)
    inputs = [replace(sized_input("a"), lead=LEAD), sized_input("b")]
    binding = bind(weights, recent=2.0, **budgeted(weights, inputs=inputs))
    rows = slice(290, 610)
    found = reasons(run(binding, a=with_fault(follower, rows, faulty(follower)[rows]), b=leader))
    assert (set(found[:290]), set(found[380:610]), set(found[760:])) == ({"ok"}, {"frozen:a"}, {"ok"})


@pytest.mark.parametrize(
    ("course", "flags"),
    [
        ([0.5, -0.8, -0.5], ("jumped:a",)),
        ([1.2, 0.65], ("jumped:a",)),
        ([0.9, -0.2, 0], ()),
        ([1.2, 0.6, 0.2, 0], ()),
    ],
)
def test_a_small_leap_stands_unless_the_move_before_or_after_it_is_a_spikes_other_edge(course, flags):
    values = np.r_[np.zeros(100), course, np.full(200 - len(course), course[-1])] + NOISE / 4
    input = sized_input("a")
    input = replace(input, doubt=replace(input.doubt, leaps=(1, 1.4, 2, 2.8, 4)))
    assert run(sized({"a": 1.0}, inputs=[input]), a=values).flags[130, 0] == flags


def test_an_analyser_cannot_vouch_for_an_estimate_whose_buffers_have_yet_to_fill():
    weights = {Feature(input="a", lag=30): 3.0}
    fields = budgeted(weights, inputs=[sized_input("a")]) | {
        "reference": bias_reference(1, 1, ride_through=8)
    }
    found = reasons(run(bind(weights, **fields), a=SLOW[:20], y=3 * SLOW[0] + 4 + NOISE[:20]))
    assert set(found[3:]) == {"refilling:a"}


def test_no_result_settles_an_input_that_has_jumped_against_its_witnesses():
    inputs = [sized_input("a", leap=1.0, relations=[equal_to("a", "b")])]
    fields = budgeted({"a": 1.0}, inputs=inputs) | {"reference": bias_reference(10, 2)}
    results = np.where(np.arange(300) % 10 == 0, SLOW, nan)
    estimates = run(
        bind({"a": 1.0}, witnesses=(Witness(name="b"),), **fields), a=biased(SLOW, 5), b=SLOW, y=results
    )
    assert set(reasons(estimates)[105:]) == {"jumped:a"}


def test_a_jump_is_doubted_until_the_tag_steps_back_and_no_spike_clears_it():
    faulty = biased(SLOW, 5, slice(100, 200))
    faulty[[50, 130, 160]] += [4, 3, -5]
    found = reasons(run(alone(leap=1.0), a=faulty))
    assert set(found[100:160] + found[161:200]) == {"jumped:a"}
    assert set(found[:50] + found[54:100] + found[204:]) == {"ok"}


def test_time_makes_a_jump_good_again_but_never_takes_it_out_of_the_interval():
    estimates = run(alone(leap=1.0), a=biased(np.tile(SLOW[:283], 4), 5))
    assert (reasons(estimates)[-1], estimates.flags[-1, 0]) == ("ok", ("jumped:a",))
    assert half_widths(estimates)[100:].min() > 4.5


def test_a_jump_that_the_witnesses_make_too_is_the_process():
    moved = biased(SLOW, 5)
    assert set(reasons(run(witnessed(leap=1.0), a=moved, b=moved, c=moved))[104:]) == {"ok"}


@pytest.mark.parametrize(("relations", "last"), [("b", ("jumped:b", "jumped:a")), ("bc", ())])
def test_inputs_that_jump_together_are_cleared_only_by_a_third_tag(relations, last):
    a = sized_input("a", leap=1.0, relations=[equal_to("a", other) for other in relations])
    b = sized_input("b", leap=1.0, relations=[equal_to("b", other) for other in relations.replace("b", "a")])
    weights, moved = {"a": 1.0, "b": 1.0}, biased(SLOW, 5)
    binding = bind(weights, witnesses=(Witness(name="c"),), **budgeted(weights, inputs=[a, b]))
    assert set(run(binding, a=biased(moved, 3, [150]), b=moved, c=moved).flags[170:, 0]) == {last}


def test_inputs_that_jump_together_each_by_its_own_amount_are_the_process():
    def times(own, other, ratio):
        terms = Term(input=own, weights=(1, 0, 0, 0)), Term(input=other, weights=(-ratio, 0, 0, 0))
        return sized_input(own, leap=1.0, relations=[replace(equal_to(own, other), terms=terms)])

    weights, moved = {"a": 1.0, "b": 1.0}, biased(SLOW, 2)
    binding = bind(weights, **budgeted(weights, inputs=[times("a", "b", 0.5), times("b", "a", 2)]))
    assert set(run(binding, a=moved, b=2 * moved).flags[120:, 0]) == {()}


@pytest.mark.parametrize("repeats", [0, 1, 3])
def test_a_step_is_a_jump_though_the_tag_happened_to_repeat_just_before(repeats):
    resting = with_fault(NOISE, slice(100 - repeats, 100), NOISE[99 - repeats])
    assert set(run(alone(leap=1.0), a=biased(resting, 1.3)).flags[100:, 0]) == {("jumped:a",)}


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_stale_reading_that_catches_up_with_a_ramp_is_no_jump(repeats):
    ramp = np.clip(0.15 * (np.arange(300) - 100), -3, 3) + NOISE / 4
    stale = with_fault(ramp, slice(100 - repeats, 100), ramp[99 - repeats])
    assert set(run(alone(leap=0.25), a=stale).flags[:, 0]) == {()}


@pytest.mark.parametrize("rate", [0.8, -0.8])
@pytest.mark.parametrize(("lasting", "flags"), [(2, ()), (200, ("jumped:a",))])
def test_a_leap_amid_a_brisk_move_is_a_jump_of_its_own_size_and_a_spike_is_none(rate, lasting, flags):
    slewing = SLOW / 4 - 6 * rate + rate * (np.arange(300) - 95).clip(0, 12)
    brisk = sized_input("a", low=-19.0, high=19.0)
    binding = sized(
        {"a": 1.0}, inputs=[replace(brisk, doubt=replace(brisk.doubt, leaps=(1, 2, 4, 8, 16, 32)))]
    )
    estimates = run(binding, a=biased(slewing, 4, slice(100, 100 + lasting)))
    assert estimates.flags[125, 0] == flags
    assert half_widths(estimates)[125] == pytest.approx(4 if flags else 1, abs=1)
    assert run(binding, a=biased(slewing, 4, slice(100, 200))).flags[-1, 0] == ()


def test_the_leap_with_which_a_frozen_tag_recovers_is_no_jump():
    rising = np.linspace(-5, 5, 300) + NOISE
    assert set(reasons(run(alone(leap=1.0), a=with_fault(rising, slice(100, 200), rising[99])))[204:]) == {
        "ok"
    }


@pytest.mark.parametrize(("gap", "after"), [(3, "jumped:a"), (5000, "ok")])
def test_a_step_across_a_gap_is_a_jump_unless_the_tag_could_have_gone_there(gap, after):
    engine = Engine([alone(leap=1.0)], 0)
    engine.run(block(a=SLOW[:100]))
    assert set(reasons(engine.run(block(100 + gap, a=SLOW[100:150] + 5)))) == {after}


@pytest.mark.parametrize("gap", [39, 300])
@pytest.mark.parametrize("move", [-9.0, -5.0, -3.0, 0.0, 3.0])
def test_what_the_process_does_in_a_gap_takes_nothing_from_a_jump(gap, move):
    engine, calm = Engine([alone(leap=1.0)], 0), SLOW / 10
    engine.run(block(a=biased(calm, 5)[:150]))
    after = engine.run(block(150 + gap, a=calm[150:170] + 5 + move))
    assert set(after.flags[:, 0]) == {("jumped:a",)}
    assert half_widths(after).min() > 4.5


def test_a_tag_that_steps_back_in_a_short_gap_is_cleared():
    engine = Engine([alone(leap=1.0)], 0)
    engine.run(block(a=biased(SLOW, 5)[:150]))
    assert engine.run(block(153, a=SLOW[153:170])).flags[-1, 0] == ()


@pytest.mark.parametrize(
    ("binding", "a", "reason"),
    [
        (alone(leap=1.0), biased(SLOW, 5), "jumped:a"),
        (alone(floor=0.05), with_fault(SLOW, FROM_100, NOISE[100:]), "frozen:a"),
        (witnessed(), biased(SLOW, 5), "outside_envelope:a"),
    ],
)
def test_a_gap_clears_no_doubt_and_the_engineer_does(binding, a, reason):
    engine = Engine([binding], 0)
    engine.run(block(a=a[:150], b=SLOW[:150]))
    assert set(reasons(engine.run(block(170, a=a[150:160])))) == {reason}
    engine.accept("s")
    assert set(reasons(engine.run(block(180, a=a[160:170], b=SLOW[160:170])))) == {"ok"}


def test_an_input_beyond_its_range_has_an_unknown_effect_though_the_model_gives_it_none():
    still = sized_input("b", low=-0.1, high=0.1, least_gain=2.5)
    estimates = run(sized({"a": 1.0, "b": 0.0}, inputs=[still], unknown=9.0), a=0, b=[0, 0.15, 10])
    assert reasons(estimates) == ["ok", "ok", "out_of_range:b"]
    assert half_widths(estimates)[2] == pytest.approx(np.hypot(1, 9))


def test_a_held_input_matters_though_only_its_movement_has_an_effect():
    weights = {"a": 1.0, Feature(input="b"): 0.1, Feature(input="b", lag=200): -0.1}
    estimates = run(sized(weights), a=np.zeros(600), b=with_fault(np.zeros(600), slice(250, None), nan))
    assert half_widths(estimates)[-1] == pytest.approx(np.hypot(1, 1.6))


def test_the_interval_is_wider_while_a_difficult_input_moves():
    moving = Difficulty(terms=(Term(input="a", weights=(1, 0, -1, 0)),), variance=4.0, two_sided=True)
    binding = bind({"a": 1.0}, recent=5.0, **budgeted({"a": 1.0}, difficulties=(moving,)))
    widths = half_widths(run(binding, a=np.r_[np.zeros(10), np.full(90, -5.0)]))
    assert widths[[9, 10, 99]] == pytest.approx([1, np.hypot(1, 2 * 1.645), 1])


def test_no_interval_beyond_the_tolerance_is_good():
    weights = {Feature(input="a", lag=8): 1.0}
    tight, loose = (reasons(run(sized(weights, tolerance=t), a=SLOW[:20])) for t in (0.5, 1.1))
    assert (set(tight), loose[0], loose[-1]) == ({"imprecise"}, "refilling:a", "ok")


def test_the_model_is_run_again_only_while_something_is_in_doubt(monkeypatch):
    binding, runs = witnessed(leap=1.0, floor=0.01), []
    whole = block(a=biased(SLOW, 5), b=SLOW, c=SLOW)
    engine, session = Engine([binding], 0), binding.sensor.session
    monkeypatch.setattr(session, "run", lambda *given, run=session.run: runs.append(1) or run(*given))
    engine.run(whole.part(0, 100))
    assert len(runs) == 1
    engine.run(whole.part(100, 120))
    assert len(runs) == 3
