import dataclasses

import msgspec
import numpy as np
import pytest

from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block
from softgauge_edge.sensor.file import open_sensor
from softgauge_edge.sensor.spec import Budget, Correction, Difficulty, Feature, Term
from softgauge_trainer.models.jit import JustInTimeSVR
from tests.engine.driving import bind, block, nan, reasons, run
from tests.models.plants import plant_rows, sensor_file
from tests.sensors import bias_reference, plain_input

SECOND = 10**9
RAMP = np.arange(40.0)


def sparse(length, **values):
    column = np.full(length, nan)
    for name, value in values.items():
        column[int(name.removeprefix("at"))] = value
    return column


def started(ticks=20, **fields):
    engine = Engine([bind({"a": 1.0}, reference=bias_reference(), **fields)], 0)
    engine.run(block(a=RAMP[:ticks]))
    return engine, engine.correctors["s"]


def correction_after(engine, *offers):
    for tick, value in offers:
        engine.correctors["s"].offer(tick * SECOND, value)
    return engine.run(block(engine.tick, a=[0.0])).value[0, 0]


def verdicts(engine):
    return [outcome.verdict for outcome in engine.outcomes()]


@pytest.mark.parametrize(
    ("fields", "window", "matched"), [({}, 1, 10), ({"analyser_delay": 3}, 1, 7), ({"horizon": 2}, 5, 6)]
)
def test_a_reference_meets_the_estimate_of_its_sampling_time_once_it_is_due(fields, window, matched):
    binding = bind({"a": 1.0}, reference=bias_reference(delay=4, window=window), **fields)
    correction = run(binding, a=RAMP, y=sparse(40, at10=matched + 3)).value[:, 0] - RAMP
    np.testing.assert_array_equal(correction[:14], 0)
    np.testing.assert_allclose(correction[14:], 3, atol=0.02)


def test_a_reference_applies_once_and_can_be_amended():
    engine, corrector = started()
    assert correction_after(engine, (10, 14.0), (10, 14.0)) == pytest.approx(4, abs=0.02)
    assert correction_after(engine, (10, 11.0)) == pytest.approx(1, abs=0.02)
    assert verdicts(engine) == ["applied", "duplicate", "amended"]
    assert corrector.standing().applied == 1


def test_references_give_the_same_correction_in_any_order():
    offers = [(5, 6.0), (10, 11.2), (15, 16.3)]
    assert correction_after(started()[0], *offers) == pytest.approx(
        correction_after(started()[0], *offers[::-1])
    )


def test_a_typing_error_is_left_out_but_a_confirmed_shift_is_followed():
    engine, _ = started()
    assert correction_after(engine, (5, 6.0), (6, 70.0), (7, 8.0)) == pytest.approx(1, abs=0.02)
    assert correction_after(engine, (10, 30.0), (11, 31.0)) == pytest.approx(20, abs=0.1)
    assert verdicts(engine) == [
        *("applied", "implausible", "refuted", "applied"),
        *("implausible", "confirmed", "applied"),
    ]


def test_a_correction_is_bounded_and_raises_the_drift_alarm():
    estimates = run(bind({"a": 1.0}, reference=bias_reference(every=1)), a=0, y=[500, 500, 500])
    assert estimates.value[-1, 0] == pytest.approx(50, abs=0.1)
    assert reasons(estimates)[-1] == "drift"


def test_references_that_cannot_be_matched_or_cannot_be_true_change_nothing():
    engine, _ = started(minimum=0.0)
    assert correction_after(engine, (-500, 3.0), (-2, 3.0), (9000, 3.0), (5, -1.0), (6, nan)) == 0
    assert sorted(verdicts(engine)) == ["future", "invalid", "invalid", "unmatched", "unmatched"]


def test_a_correction_survives_a_long_stop_and_its_references_stay_applied():
    engine, _ = started()
    correction_after(engine, (10, 14.0))
    later = Engine(engine.bindings, engine.tick)
    later.restore("s", engine.snapshot("s"))
    later.skip_to(200)
    assert correction_after(later, (10, 14.0)) == pytest.approx(4, abs=0.1)
    assert verdicts(later) == ["duplicate"]


@pytest.mark.parametrize("first", [0, 3])
def test_a_correction_survives_buffers_of_another_layout(first):
    binding = bind({Feature(input="a", lag=2): 1.0}, reference=bias_reference())
    engine = Engine([binding], -20)
    engine.run(block(-20, a=[10.0] * 20, y=[nan] * 15 + [14.0] + [nan] * 4))
    state = engine.snapshot("s")
    state.memories["inputs"].cells["lag"] += bytes(8)
    later = Engine([dataclasses.replace(binding, reference_columns={})], 0)
    later.restore("s", state)
    estimates = later.run(block(first, a=[20.0]))
    assert (estimates.value[0, 0], reasons(estimates)) == (pytest.approx(24, abs=0.1), ["refilling:a"])


def test_a_frozen_correction_stands_still_and_a_reset_one_is_gone():
    engine, corrector = started()
    before = correction_after(engine, (10, 14.0))
    corrector.freeze(True)
    assert correction_after(engine, (12, 12.0)) == before
    corrector.freeze(False)
    corrector.reset()
    assert correction_after(engine, (10, 14.0)) == 0


def test_an_overdue_reference_is_uncertain_but_never_bad():
    estimates = run(bind({"a": 1.0}, reference=bias_reference(every=5)), a=RAMP, y=sparse(40, at1=1))
    assert (reasons(estimates)[10], reasons(estimates)[-1]) == ("ok", "reference_overdue")


def test_a_live_tag_that_shows_the_last_result_counts_when_it_changes():
    engine = Engine([bind({"a": 1.0}, held=True, reference=bias_reference())], 0)
    engine.run(block(a=0, y=[9, 9, 9, 2, 2, nan, 2, 2]))
    assert [(outcome.time, outcome.value) for outcome in engine.outcomes()] == [(3 * SECOND, 2)]


def test_a_purged_analyser_is_ridden_through_and_a_lost_one_is_bad():
    analyser = plain_input("y", ride_through=10, valid_when="not flag", settle=1)
    binding = bind({"a": 1.0}, reference=bias_reference(every=1, input=analyser), rejoin=3.0)
    purge = ((RAMP >= 5) & (RAMP < 9)) | (RAMP >= 29)
    estimates = run(binding, a=RAMP, y=np.where(purge, 0, RAMP + 2), flag=purge)
    np.testing.assert_allclose(estimates.value[:10, 0], RAMP[:10] + 2, atol=0.02)
    assert reasons(estimates)[4:11] == ["ok", *["riding_through:y"] * 5, "ok"]
    assert reasons(estimates)[-1] == "analyser_lost:y"


def test_the_interval_adapts_to_errors_three_times_those_of_training():
    correction = Correction(variances=(0.01,), time_constants=(1e4,), noise=1.0, limit=5.0, drift=5.0)
    truth = np.random.default_rng(0).normal(0, 3, 1500)
    estimates = run(bind({"a": 1.0}, reference=bias_reference(1, 1, correction=correction)), a=0, y=truth)
    inside = (estimates.lower[:, 0] <= truth) & (truth <= estimates.upper[:, 0])
    assert 0.87 < inside[100:].mean() < 0.93


def test_a_hard_stretch_that_turns_out_easy_does_not_narrow_the_interval_after_it():
    correction = Correction(variances=(0.01,), time_constants=(1e4,), noise=1.0, limit=5.0, drift=5.0)
    hard = Difficulty(terms=(Term(input="b", weights=(1, 0, 0, 0)),), variance=100.0)
    fields = {
        "reference": bias_reference(1, 1, correction=correction),
        "budget": Budget(difficulties=(hard,)),
    }
    truth = np.random.default_rng(0).normal(0, 1, 1000)
    estimates = run(bind({"a": 1.0, "b": 0.0}, **fields), a=0, b=np.arange(1000) // 300 == 1, y=truth)
    before, after = (estimates.upper - estimates.lower)[[299, 600], 0]
    assert after == pytest.approx(before, rel=0.05)


def test_a_drift_faster_than_the_filter_expects_is_still_followed():
    sluggish = Correction(variances=(0.01,), time_constants=(1e4,), noise=1.0, limit=100.0, drift=5.0)
    reference = msgspec.structs.replace(bias_reference(), correction=sluggish)
    drift = np.linspace(0, 20, 200)
    measured = drift + np.random.default_rng(0).normal(size=200)
    estimates = run(bind({"a": 1.0}, reference=reference), a=np.zeros(200), y=measured)
    assert np.abs(estimates.value[-50:, 0] - drift[-50:]).mean() < 1.5
    assert reasons(estimates)[-1] == "drift"


@pytest.mark.parametrize("delay", [2, 25])
def test_a_just_in_time_sensor_comes_to_the_same_estimates_however_its_results_came(delay):
    """The plant is 1 higher than in training, and the library learns a part of that from each result."""
    rows, target = plant_rows(120)
    trained = JustInTimeSVR(C=10, width=3, epsilon=0.02, distance_weight=0.7, clusters=1).fit(rows, target)
    file = open_sensor(sensor_file({"value": trained}, rows), "s")
    spec = msgspec.structs.replace(file.spec, reference=bias_reference(every=100, delay=delay))
    columns = {tag.name: column for column, tag in enumerate(spec.tags)}
    binding = Binding("s", dataclasses.replace(file, spec=spec), columns)
    values = rows[0] + np.random.default_rng(0).normal(0, 0.05, (130, len(columns)))
    whole, sampled = Block(0, values, np.zeros(values.shape, bool)), range(5, 90, 10)

    def last_estimates(arrivals):
        engine = Engine([binding], 0)
        for arrival, tick in arrivals:
            if arrival > engine.tick:
                engine.run(whole.part(engine.tick, arrival))
            engine.correctors["s"].offer(tick * SECOND, target[0] + 1)
        engine.run(whole.part(engine.tick, 120))
        last = engine.run(whole.part(120, 130))
        return np.array([last.value, last.upper])

    on_time = last_estimates((tick + delay + 1, tick) for tick in sampled)
    np.testing.assert_allclose(last_estimates((115, tick) for tick in sampled), on_time, atol=1e-4)
    np.testing.assert_allclose(last_estimates((115, tick) for tick in sampled[::-1]), on_time, atol=1e-4)
