import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from softgauge_edge.engine.core import Engine, Estimates
from softgauge_edge.engine.grid import Block, Grid
from softgauge_edge.sensor.spec import (
    Ageing,
    Band,
    Difficulty,
    Dwell,
    Fallback,
    Feature,
    Input,
    Lead,
    Liveness,
    Mirror,
    Probe,
    Punctuality,
    Relation,
    Response,
    Rival,
    Secondary,
    Term,
    Witness,
)
from tests.engine.driving import bind, block, in_chunks, reasons
from tests.sensors import bias_reference, budgeted, equal_to, plain_input, sized_input

TICKS = 160
seeded = settings(max_examples=25, deadline=None, derandomize=True, phases=[Phase.generate])
seeds, cuts = st.integers(0, 2**32 - 1), st.sets(st.integers(1, TICKS - 1), max_size=60)


@pytest.fixture(scope="module")
def bindings():
    lagged = {Feature(input="a", lag=7): 1.0, Feature(input="a", lag=2, tau=4.0): 2.0, "b": -1.0}
    witnessed = replace(plain_input("b"), relations=(equal_to("b", "a", limit=6.0),))
    smooth = Relation(
        terms=(Term(input="a", weights=(0.5, 0.2, 0.3, 0)), Term(input="b", weights=(-1, 0, 0, 0.01))),
        limit=5.0,
        tilt=0.05,
        effect=1.0,
    )
    doubted = [
        sized_input(
            "a", median=3, leap=2.5, floor=0.3, relations=[smooth, equal_to("a", "y", limit=4.0, twin=True)]
        ),
        sized_input(
            "b", leap=1.5, floor=0.5, least_gain=0.5, noise=0.02, dwell=Dwell(lag=3, band=1.0, ticks=12)
        ),
    ]
    lead = Lead(terms=(Term(input="a", weights=(1, 0, -1, 0)),), brisk=0.5, pace=0.3, limit=0.7)
    doubted[1] = replace(doubted[1], lead=lead)
    watching = {"witnesses": (Witness(name="y", frozen=3),), "recent": 2.0}
    moving = Difficulty(terms=(Term(input="a", weights=(1, 0, -1, 0)),), variance=0.3, two_sided=True)
    voted = Input(name="v", probes=(Probe(source="a"), Probe(source="b + c", derived=True)), disagreement=9.0)
    sized = {**lagged, "c": 0.1}
    ageing = Ageing(correction=bias_reference().correction, weights=(0,))
    lively = bias_reference(1, 1, ride_through=8, liveness=Liveness(span=3.0, floor=0.5))
    mirrored = Secondary(
        input="c",
        mirror=Mirror(level=3.0, centre=1.0, slope=0.2, tau=2.0),
        bands=(Band(tau=2.0, innovation=1.5, value=-0.2), Band(tau=9.0, innovation=-0.5, value=0.1)),
        variance=0.02,
        news=0.01,
        pace=0.3,
        memory=12.0,
    )
    rivals = (
        Rival(delay=0, tau=0.0, limit=0.3),
        Rival(delay=4, tau=0.5, limit=0.5),
        Rival(delay=1, tau=6.0, limit=0.4, distinct=0.5),
    )
    timed = replace(
        lively,
        correction=replace(lively.correction, outage=(0.0, 2.0, 5.0, 0.0)),
        punctuality=Punctuality(
            usual=Response(delay=1, tau=0.5),
            rivals=rivals,
            span=2.0,
            whitening=(0.2, -0.1, 0.1),
            noise=0.1,
            allowance=0.01,
        ),
    )
    slow = {"a": 1.0, Feature(input="a", tau=40.0): 3.0}
    return [
        bind(lagged, "lagged", inputs=[plain_input("a", median=5, frozen=2), witnessed], hold=2),
        bind({"v": 1.0}, "voted", inputs=[voted], running="c > -6", hold=0),
        bind(
            lagged,
            "riding",
            inputs=[plain_input("a", median=4, ride_through=9, valid_when="not flag", settle=2)],
            fallback_weights={"b": -1.0},
            fallback=Fallback(half_width=2.0, memory=5.0),
            rejoin=3.0,
        ),
        bind({"b": 1.0}, "analyser", reference=bias_reference(1, 1, ride_through=8), horizon=2, rejoin=2.0),
        bind({"c": 1.0}, "lab", reference=bias_reference(6, 3, window=4), analyser_delay=1),
        bind(
            sized,
            "aged",
            **watching,
            **budgeted(
                sized,
                inputs=doubted,
                difficulties=(moving,),
                unknown=5.0,
                ageing=ageing,
                tolerance=2.0,
            ),
        ),
        bind(
            sized,
            "sized lab",
            reference=bias_reference(6, 3, window=2),
            **watching,
            **budgeted(sized, inputs=doubted),
        ),
        bind(sized, "sized analyser", reference=lively, horizon=1, rejoin=2.0, **budgeted(sized, timing=1.5)),
        bind(
            lagged, "mirrored", secondary=mirrored, witnesses=(Witness(name="c", frozen=3),), reference=timed
        ),
        bind({"a": 1.0}, "late", reference=timed, analyser_delay=1),
        bind(slow, "slow", **budgeted(slow)),
    ]


def rough_history(seed):
    random = np.random.default_rng(seed)
    tags = dict(zip("abcy", random.normal(size=(4, TICKS)).cumsum(axis=1).round(1), strict=True))
    for values in tags.values():
        for start in random.integers(0, TICKS, 6):
            values[start : start + random.integers(1, 14)] = random.choice([np.nan, np.nan, values[start]])
    whole = block(flag=random.random(TICKS) < 0.03, **tags)
    return Block(0, whole.values, random.random(whole.values.shape) < 0.02)


def assert_same(one, other, sensors=None):
    for first, second in sensors or [(sensor, sensor) for sensor in range(one.value.shape[1])]:
        assert reasons(one, first) == reasons(other, second)
        assert one.flags[:, first].tolist() == other.flags[:, second].tolist()
        for field in ("value", "lower", "upper", "uncorrected"):
            expected = getattr(one, field)[:, first]
            np.testing.assert_allclose(getattr(other, field)[:, second], expected, rtol=1e-9, atol=1e-9)


@seeded
@given(seeds, cuts)
def test_any_chunking_gives_the_same_estimates(bindings, seed, cuts):
    history = rough_history(seed)
    whole = Engine(bindings, 0).run(history)
    assert_same(whole, in_chunks(Engine(bindings, 0), history, cuts))
    assert (np.isnan(whole.value) == (whole.quality == 2)).all()


def test_the_histories_reach_the_test_of_the_analysers_timing(bindings):
    assert "mistimed:y" in Engine(bindings, 0).run(rough_history(1)).flags.sum()


def test_one_tick_at_a_time_gives_the_same_estimates(bindings):
    history = rough_history(1)
    assert_same(Engine(bindings, 0).run(history), in_chunks(Engine(bindings, 0), history, range(TICKS)))


@seeded
@given(seeds, st.integers(1, 300))
def test_the_time_before_the_first_reading_changes_nothing(bindings, seed, blank):
    history = rough_history(seed)
    history.values[: seed % 12, seed % 3] = np.nan
    early = Engine(bindings, -blank)
    assert_same(Engine(bindings, 0).run(history), early.run(history))


@seeded
@given(seeds)
def test_a_sensor_does_not_depend_on_its_neighbours(bindings, seed):
    history, sensor = rough_history(seed), seed % len(bindings)
    assert_same(Engine(bindings, 0).run(history), Engine([bindings[sensor]], 0).run(history), [(sensor, 0)])


@seeded
@given(seeds, st.integers(1, TICKS - 3), st.integers(0, 2))
def test_a_restart_from_snapshots_is_a_gap_of_the_same_length(bindings, seed, stop, gap):
    history = rough_history(seed)
    history.values[stop : stop + gap] = np.nan
    before, after = Engine(bindings, 0), Engine(bindings[::-1], stop)
    before.run(history.part(0, stop))
    for binding in bindings:
        after.restore(binding.name, before.snapshot(binding.name))
    unbroken = Engine(bindings, 0)
    unbroken.run(history.part(0, stop + gap))
    rest = history.part(stop + gap, TICKS)
    assert_same(
        unbroken.run(rest), after.run(rest), [(s, len(bindings) - 1 - s) for s in range(len(bindings))]
    )


@seeded
@given(seeds, st.integers(1, TICKS - 1))
def test_an_engine_takes_over_some_sensors_without_a_trace(bindings, seed, stop):
    history, kept = rough_history(seed), [4, 7, 0, 8, 3, 9, 6, 2]
    before, unbroken = Engine(bindings, 0), Engine(bindings, 0)
    after = Engine([bindings[sensor] for sensor in kept], stop)
    for engine in (before, unbroken):
        engine.run(history.part(0, stop))
        engine.outcomes()
    after.take_over({binding.name: binding.name for binding in after.bindings}, before)
    rest = history.part(stop, TICKS)
    assert_same(after.run(rest), unbroken.run(rest), list(enumerate(kept)))
    assert sorted(map(repr, after.outcomes())) == sorted(map(repr, unbroken.outcomes()))


@seeded
@given(seeds, st.integers(1, TICKS - 1))
def test_later_data_changes_no_earlier_estimate(bindings, seed, tick):
    history, other = rough_history(seed), rough_history(seed + 1)
    other.values[:tick], other.doubtful[:tick] = history.values[:tick], history.doubtful[:tick]
    one, two = (Engine(bindings, 0).run(part) for part in (history, other))
    np.testing.assert_array_equal(one.value[:tick], two.value[:tick])
    np.testing.assert_array_equal(one.upper[:tick], two.upper[:tick])


def test_a_clock_step_changes_only_the_ticks_numbers(bindings):
    history, engine = rough_history(2), Engine(bindings, 0)
    before = engine.run(history.part(0, 80))
    after = engine.run(Block(80, history.values[80:], history.doubtful[80:], skew=1000))
    assert_same(Engine(bindings, 0).run(history), Estimates.join([before, after]))


@seeded
@given(seeds, st.sets(st.integers(1, 19)))
def test_the_grid_matches_a_sample_by_sample_reading(seed, cuts):
    random = np.random.default_rng(seed)
    steps, columns = np.sort(random.integers(-5, 205, 70)), random.integers(0, 3, 70)
    values = np.where(random.random(70) < 0.2, np.nan, random.normal(size=70))
    fine = np.full((201, 3), np.nan)
    for step, column, value in zip(steps, columns, values, strict=True):
        fine[max(step, 0) :, column] = value
    spans = fine[:200].reshape(20, 10, 3)
    means = np.ma.masked_invalid(spans).mean(axis=1).filled(np.nan)
    means = np.where(np.isnan(means) | np.isnan(fine[10::10]), fine[10::10], means)

    grid = Grid(period=1, tags=3, first=1, means=True)
    grid.add(columns, steps * 10**8, values)
    blocks = [grid.advance(last) for last in [*sorted(cuts), 20]]
    np.testing.assert_array_equal(np.concatenate([part.values for part in blocks]), fine[10::10])
    np.testing.assert_allclose(np.concatenate([part.means for part in blocks]), means, atol=1e-9)


def test_a_late_sample_never_revises_a_tick_and_a_momentary_tag_is_never_held():
    grid = Grid(period=1, tags=2, first=1, momentary=[1])
    grid.add([0, 1], 10**9, [1.0, 5.0])
    np.testing.assert_array_equal(grid.advance(2).values, [[1, 5], [1, np.nan]])
    grid.add([0], 10**9, [np.inf])
    assert np.isnan(grid.advance(3).values).all()
