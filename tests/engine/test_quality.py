import numpy as np
import pytest

from softgauge_edge.engine.core import Engine
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.spec import Fallback, Feature, Input, Probe
from tests.engine.driving import bind, block, nan, reasons, run
from tests.sensors import plain_input


def test_a_missing_input_is_held_then_bad_and_its_buffers_restart():
    estimates = run(bind({Feature(input="a", lag=1): 1.0}, hold=1), a=[1, 2, nan, nan, 7, 8])
    np.testing.assert_array_equal(estimates.value[:, 0], [1, 1, 2, nan, 7, 7])
    assert reasons(estimates) == ["refilling:a", "ok", "held:a", "unavailable:a", "refilling:a", "ok"]


def test_a_first_order_filter_follows_its_step_response():
    estimates = run(bind({Feature(input="a", tau=5.0): 1.0}), a=[0] + [1] * 20)
    np.testing.assert_allclose(estimates.value[:, 0], 1 - np.exp(-np.arange(21) / 5))


def test_an_uncertain_a_frozen_and_an_out_of_range_input_are_named():
    binding = bind({"a": 1.0, "b": 1.0}, inputs=[plain_input("b", frozen=1, high=5.0)])
    assert reasons(run(binding, a=1, b=[1, 1, 1, 2, 6])) == ["ok", "ok", "frozen:b", "ok", "out_of_range:b"]
    assert reasons(run(binding, a=1, b=[1], doubtful=["a"])) == ["input_uncertain:a"]


def test_a_stopped_unit_is_bad():
    estimates = run(bind({"a": 1.0}, running="b > 100", hold=0), a=1, b=[150, 50, nan])
    assert reasons(estimates) == ["ok", "not_running", "unavailable:b"]


def test_probes_vote_over_their_valid_members():
    probes = (Probe(source="a"), Probe(source="b", valid_when="flag == 0", settle=1))
    binding = bind({"pH": 1.0}, inputs=[Input(name="pH", probes=probes, disagreement=1.0)])
    estimates = run(binding, a=5.0, b=[5.4, 7, 7, 5.2, 7], flag=[0, 1, 0, 0, 0])
    np.testing.assert_allclose(estimates.value[:, 0], [5.2, 5, 5, 5.1, 6])
    assert reasons(estimates) == ["ok"] * 4 + ["probes_disagree:pH"]


def test_the_output_and_its_interval_keep_to_physical_limits():
    estimates = run(bind({"a": 1.0}, minimum=0.0), a=[-3, 0.5])
    assert np.column_stack([estimates.lower, estimates.value, estimates.upper]).tolist() == [
        [0, 0, 1],
        [0, 0.5, 1.5],
    ]


def test_an_overflow_is_bad():
    assert reasons(run(bind({"a": 1e300}), a=[1e300])) == ["model_failed"]


def test_a_sensor_rides_through_its_analyser_input_and_rejoins_without_a_jump():
    binding = bind(
        {"a": 1.0, "b": 1.0},
        inputs=[plain_input("a", ride_through=20)],
        fallback_weights={"b": 1.0},
        fallback=Fallback(half_width=3.0, memory=50.0),
        rejoin=5.0,
    )
    analyser = np.r_[[10.0] * 3, [nan] * 10, [20.0] * 40, [nan] * 21]
    estimates = run(binding, a=analyser, b=1)
    assert reasons(estimates)[2:14] == ["ok", *["riding_through:a"] * 10, "ok"]
    assert reasons(estimates)[-2:] == ["riding_through:a", "analyser_lost:a"]
    value, width = estimates.value[:, 0], (estimates.upper - estimates.lower)[:, 0]
    assert np.abs(np.diff(value[:53])).max() < 2.5
    assert value[52] == pytest.approx(21, abs=0.01)
    assert (np.diff(width[2:13]) > 0).all()


def test_saved_buffers_that_are_stale_are_not_used():
    binding = bind({Feature(input="a", lag=2): 1.0})
    old = Engine([binding], 100)
    old.run(block(100, a=[1, 1, 1]))
    for first, expected in [(104, 1), (150, 9), (500, 9)]:
        engine = Engine([binding], 103)
        engine.restore("s", old.snapshot("s"))
        assert engine.run(block(first, a=[9])).value[0, 0] == expected


def test_a_snapshot_of_another_model_or_tick_is_refused():
    binding = bind({"a": 1.0})
    for other in (Engine([bind({"a": 2.0})], 0), Engine([binding], 50)):
        with pytest.raises(ValueError, match="another model or another tick"):
            Engine([binding], 0).restore("s", other.snapshot("s"))


@pytest.mark.parametrize(
    "text", ["__import__('os').getcwd()", "a[0]", "lambda: a", "a +", "1 + 2", "-" * 1500 + "a", "a" * 3000]
)
def test_an_expression_that_is_not_arithmetic_over_tags_is_refused(text):
    with pytest.raises(InputError):
        Expression(text)


def test_an_expression_takes_names_as_written():
    expression = Expression("0 < Boiler.Load / mean('O2 A', 负荷ｍ) <= 2")
    tags = {"Boiler.Load": np.array([4.0, 9, 1]), "O2 A": np.array([1.0, 1, nan]), "负荷ｍ": np.array(3.0)}
    np.testing.assert_array_equal(expression(tags), [1, 0, nan])
    assert Expression(expression.renamed(str.upper)).tags == ("BOILER.LOAD", "O2 A", "负荷Ｍ")


def test_a_spike_is_clipped_and_flagged_again_when_its_dead_time_has_passed():
    limited = Input(name="a", probes=(Probe(source="a"),), high=5.0, clip=(0.0, 8.0))
    estimates = run(bind({Feature(input="a", lag=2): 1.0}, inputs=[limited]), a=[1, 1, 1, 1e6, 1, 1, 1])
    assert estimates.value[:, 0].max() == 8
    assert reasons(estimates)[3:] == ["out_of_range:a", "ok", "out_of_range:a", "ok"]
