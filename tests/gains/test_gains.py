"""The plant's gains under feedback, and `whatif`."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from scipy.signal import lfilter

import softgauge_trainer
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import open_sensor
from softgauge_edge.sensor.inference import Model
from softgauge_export import redescribe
from softgauge_trainer.cli import main
from softgauge_trainer.gains.instruments import loop_tags
from softgauge_trainer.gains.record import Gains
from softgauge_trainer.gains.study import identify_moved, with_step_tests
from softgauge_trainer.history import from_frame
from softgauge_trainer.plant.timeline import DAY
from softgauge_trainer.plant.unit import simulate_unit
from softgauge_trainer.preparation.dataset import prepare, with_stretches
from softgauge_trainer.preparation.stretches import Stretch
from softgauge_trainer.recipes.recipe import Recipe, TagRules
from tests.gains.dosing import DEAD_TIME, GAIN, LINEAR, ROWS, Dosing, dosing_sensor, loop
from tests.training.process import START

SIGNED = {"dose": {"sign": "-"}}
AT = START + timedelta(minutes=ROWS - 100)


def identified(table, **rules):
    recipe = Recipe(target="y", tags={"dose": TagRules(**{"sign": "-"} | rules)})
    return identify_moved(prepare(from_frame(table), recipe))[0]


def quickly(table, **rules):
    return softgauge_trainer.train(
        table, "y", tags={"dose": {"sign": "-"} | rules}, blend=LINEAR, lags=[0, 3]
    )


@pytest.fixture(scope="module")
def sensor():
    return dosing_sensor()


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    ("moves", "rules"), [("setpoint", {"setpoint": "wanted"}), ("hand", {"automatic": "dose auto"})]
)
def test_the_gain_is_the_plants_in_spite_of_a_noisy_meter_and_a_feed_forward(moves, rules, declared):
    gain = identified(loop(1, moves), **rules if declared else {})
    assert gain.identified and gain.value == pytest.approx(GAIN, rel=0.2) and gain.lower < GAIN < gain.upper
    assert gain.results == ("slip",)
    assert loop_tags(gain.setpoint, gain.automatic) == set(rules.values())


def stepped_by_the_clock(seed, hold=70):
    """Large steps of equal length at the end of a history, which `trace` mirrors at once."""
    plant, rows, noise = Dosing(seed, "none"), np.arange(ROWS), np.random.default_rng(seed).normal(size=ROWS)
    plant.closed = rows < ROWS - 11 * hold
    plant.added = plant.added + np.where(plant.closed, 0, 5 - 10 * (rows // hold % 2))
    plant.further = {"trace": lambda now, true, dose: 2 * np.exp(-0.05 * true[now]) + 0.01 * noise[now]}
    return plant.run()[0]


@pytest.mark.parametrize("seed", range(4))
def test_steps_by_the_clock_give_neither_the_opposite_gain_nor_a_long_dead_time(seed):
    gain = identified(stepped_by_the_clock(seed), automatic="dose auto")
    assert gain.identified and gain.lower < GAIN < gain.upper and "trace" in gain.results
    assert all(min(tap.lag for tap in shape.features) <= DEAD_TIME + 3 for shape in (gain, *gain.others))


def diluted(seed, rows=12_000):
    """The dose acts through its ratio to `gas`, and is fed forward from that and from `inlet`."""
    random = np.random.default_rng(seed)

    def wander(memory):
        return lfilter([(2 / memory) ** 0.5], [1, 1 / memory - 1], random.normal(size=rows))

    aims = np.repeat(random.uniform(-0.3, 0.3, rows // 500), 500)
    gas, hidden, noise = 1 + lfilter([0.01], [1, -0.99], aims), wander(150), random.normal(size=(4, rows))
    inlet, wanted = (
        300 + 50 * (gas - 1) + 12 * wander(60),
        np.repeat(random.uniform(32, 48, rows // 600), 600),
    )
    (dose, y), state, integral = np.full((2, rows), [[75.0], [40.0]]), 40.0, 0.0
    for now in range(3, rows):
        error = y[now - 1] - wanted[now]
        integral += 0.04 * error / 25
        dose[now] = gas[now] * (260 + 0.8 * (inlet[now] - 300)) / 3.5 + 0.04 * error + integral
        state += (inlet[now] - 3.5 * dose[now - 2] / gas[now] - state) / 5
        y[now] = state + hidden[now] + 0.4 * noise[0, now]
    times = [START + timedelta(minutes=row) for row in range(rows)]
    read = {"dose": dose + 0.2 * noise[1], "gas": 450 * gas + noise[2], "inlet": inlet + 1.5 * noise[3]}
    return pl.DataFrame({"time": times, **read, "wanted": wanted, "y": y})


@pytest.mark.parametrize("seed", range(5))
def test_a_feed_forward_does_not_put_the_schedule_on_a_tag_that_only_goes_with_the_gas(seed):
    schedule = identified(diluted(seed), setpoint="wanted").schedule
    assert schedule.feature.input == "gas" and schedule.is_ratio


def test_a_result_is_found_behind_a_long_dead_time():
    table = stepped_by_the_clock(0, hold=120).with_columns(pl.col("y", "trace", "slip").shift(40))
    gain = identified(table.drop_nulls(), automatic="dose auto")
    assert "trace" in gain.results and gain.identified and gain.lower < GAIN < gain.upper


def test_the_tested_model_is_held_to_a_step_test_at_the_end_as_the_saved_one_is():
    sensor = quickly(stepped_by_the_clock(0), automatic="dose auto")
    assert sensor.training.trial.spec.features == sensor.spec.features
    assert "trace" not in sensor.describe()["inputs"]


def test_a_gain_that_changes_in_the_test_part_does_not_flatter_the_test():
    table = pl.concat([loop(1)[:3200], loop(1, gain=-3.0)[3200:]])
    settings = {"tags": SIGNED, "blend": LINEAR, "lags": [0, 3]}
    kept, refitted = (softgauge_trainer.train(table, "y", refit=refit, **settings) for refit in (False, True))
    assert kept.spec.figures["test_rmse"] == refitted.spec.figures["test_rmse"]


def test_a_step_test_is_no_faulty_stretch():
    tested, faulty = (Stretch(first, first + 850, 10.0, None, False) for first in (990, 2000))
    dataset = with_stretches(prepare(from_frame(loop(1, "hand")), Recipe(target="y")), [tested, faulty])
    kept = with_step_tests(dataset, "'dose auto'")
    assert kept.stretches == [faulty]
    assert np.isfinite(kept.signals.values[[1400, 2400], 0]).tolist() == [True, False]


def test_only_what_moved_is_named_as_evidence():
    assert identified(loop(1), setpoint="wanted", automatic="dose auto").shown_by == ("wanted",)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_with_no_such_moves_no_gain_is_claimed(seed):
    assert identified(loop(seed, "none")).doubt == "still"


def test_a_tag_that_samples_the_target_is_no_set_point():
    table = loop(1, "none")
    sampled = table["y"].gather(np.arange(ROWS) // 60 * 60)
    assert not identified(table.with_columns(sampled=sampled)).setpoint


def test_fits_that_agree_give_a_gain_that_is_not_for_tuning():
    shaken = quickly(table := loop(1, "shake"))
    assert "caution Fits of several forms put the gain" in str(shaken.report)
    answer = shaken.whatif(table, AT, "dose", change=1)
    assert answer.lower < GAIN < answer.upper and "Tune no controller on it" in answer.notes[-1]


def test_a_wrong_sign_is_called_so():
    wrong = quickly(loop(), sign="+")
    assert "the declared sign of dose is wrong" in wrong.report.verdict.headline
    assert "is as declared" not in str(wrong.report)
    with pytest.raises(InputError, match="opposite of its declared `sign`"):
        wrong.whatif(loop(), AT, "dose", change=1)


def test_a_given_gain_is_taken_unless_the_history_contradicts_it():
    given = quickly(table := loop(1, "none"), gain=-2.1)
    answer = given.whatif(table, AT, "dose", change=1)
    assert (answer.lower, answer.change, answer.upper) == pytest.approx((-3.15, -2.1, -1.4))
    assert "cannot tell how it varies with the load" in str(given.report)
    assert "pass    The gain for dose is given as -2.10" in str(given.report)
    assert "the gain given for dose is not the plant's" in quickly(loop(), gain=-6).report.verdict.headline
    with pytest.raises(InputError, match="must be a finite number with the"):
        quickly(table, gain=2)


def test_a_gain_of_format_2_is_unidentified(sensor):
    old = [{key: gain[key] for key in gain.keys() - {"source"}} for gain in sensor.spec.gains["inputs"]]
    spec = replace(sensor.spec, gains=sensor.spec.gains | {"inputs": old})
    loaded = softgauge_trainer.SoftSensor(open_sensor(redescribe(sensor.training.onnx, spec), "old"))
    with pytest.raises(InputError, match="found by an older softgauge"):
        loaded.whatif(loop(), AT, "dose", change=1)


def test_evaluate_identifies_the_gain_again_where_it_can(sensor):
    assert "caution In this data the plant's gain for dose is -1." in str(sensor.evaluate(loop(2, gain=-1.1)))
    assert "is that of the training data" in str(sensor.evaluate(loop(2, "none")))


def test_the_sensor_is_held_to_the_gain_without_its_result(sensor):
    gain, effects = Gains.of(sensor.spec).find("dose"), {e.input: e.gain for e in sensor.training.effects}
    assert gain.held and effects["dose"] == pytest.approx(gain.value) and "slip" not in effects
    table = loop().drop("y")
    moved = sensor.predict(table.with_columns(pl.col("dose") + 0.5))["value"] - sensor.predict(table)["value"]
    assert moved[500:].median() == pytest.approx(0.5 * GAIN, rel=0.2)
    assert "The sensor is held to it. It does without slip" in str(sensor.report)


def test_a_moved_input_may_be_the_only_one():
    sensor = softgauge_trainer.train(loop(), "y", inputs=["dose"], tags=SIGNED)
    (effect,) = sensor.training.effects
    assert effect.gain == pytest.approx(GAIN, rel=0.4)


def test_without_independent_movement_a_step_test_is_proposed():
    table = loop(moves="none")
    still = softgauge_trainer.train(table, "y", tags=SIGNED, model="linear", lags=[0, 3])
    assert "dose moves too little by itself" in str(still.report) and "Make a step test" in str(still.report)
    with pytest.raises(InputError, match="does not tell the gain"):
        still.whatif(table, AT, "dose", change=1)


def test_a_named_model_is_told_from_the_plant():
    named = softgauge_trainer.train(loop(), "y", tags=SIGNED, model="linear", lags=[0, 3, 6])
    assert "Tune no controller on it" in str(named.report)
    assert named.whatif(loop(), AT, "dose", change=1).change == pytest.approx(GAIN, rel=0.2)


def test_a_loop_without_a_sign_gets_no_answer():
    table = Dosing(moves="none").run(kp=0.25, ti=8)[0]
    unsigned = softgauge_trainer.train(table, "y", inputs=["dose", "load"], model="linear", lags=[0, 3, 6])
    with pytest.raises(InputError, match="Train again with a `sign`"):
        unsigned.whatif(table, AT, "dose", change=1)


def test_the_correction_does_not_cancel_a_change(sensor):
    answer = sensor.whatif(loop(), AT, "dose", change=1)
    assert answer.change == pytest.approx(GAIN, rel=0.2) and answer.lower < GAIN < answer.upper
    assert answer.value - answer.before == pytest.approx(answer.change)
    early = np.array(answer.seconds) < 60 * (DEAD_TIME - 1)
    assert not np.array(answer.response)[early].any() and answer.response[-1] == answer.change


@pytest.mark.parametrize("change", [1, -1])
def test_the_band_holds_the_plants_response(sensor, change):
    answer = sensor.whatif(loop(), AT, "dose", change=change)
    rows = np.array(answer.seconds) / 60 - DEAD_TIME + 1
    true, (lower, upper) = change * GAIN * (1 - 0.8 ** rows.clip(0)), np.array(answer.band).T
    assert np.all((lower <= true) & (true <= upper))
    assert (lower[-1], upper[-1]) == pytest.approx((answer.lower, answer.upper), rel=0.1)


def test_an_open_input_answers_with_the_models_own_response(sensor):
    answer = sensor.whatif(loop(), AT, "load", aim=101)
    assert answer.value == pytest.approx(101) and not answer.band
    assert answer.change / (answer.setting - answer.present) == pytest.approx(1, rel=0.25)


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"tag": "dose", "change": 40}, "dose would be .* the history supports only"),
        ({"tag": "dose", "aim": 20}, "y would be 20, and the history supports only"),
        ({"tag": "slip", "change": 1}, "not an input of this sensor"),
        ({"tag": "dose"}, "either a change or an aim"),
        ({"tag": "dose", "change": float("nan")}, "finite number"),
    ],
)
def test_what_the_history_does_not_support_is_refused(sensor, asked, complaint):
    with pytest.raises(InputError, match=complaint):
        sensor.whatif(loop()[-400:], AT, **asked)


def test_the_command(sensor, tmp_path):
    sensor.save(tmp_path / "y.onnx")
    loop()[-400:].write_csv(tmp_path / "y.csv")

    def whatif(*options):
        files = [str(tmp_path / name) for name in ("y.onnx", "y.csv")]
        return CliRunner().invoke(main, ["whatif", *files, "--at", AT.isoformat(), *options])

    solved = json.loads(whatif("--solve", "dose", "--for", "102", "--json").stdout)
    step = f"dose={solved['setting'] - solved['present']:+}"
    assert json.loads(whatif("--change", step, "--json").stdout)["value"] == pytest.approx(102)
    assert "with 90 % confidence" in whatif("--change", step).stdout
    for wrong in (["--change", "dose=51"], ["--solve", "dose"], []):
        assert whatif(*wrong).exit_code == 2


def test_its_advice_holds_on_the_simulated_unit():
    run = simulate_unit(2 * DAY, 60, seed=1)
    purged = {
        tag: {"valid_when": f'not "{tag} purge"', "settle": "2min"} for tag in ("Inlet NOx", "Outlet NOx")
    }
    sensor = softgauge_trainer.train(
        run.frame(),
        "Outlet NOx",
        analyser_delay="60s",
        inputs=["Inlet NOx", "Ammonia flow", "Ammonia slip", "Gas flow"],
        tags=purged | {"Ammonia flow": {"sign": "-"}},
        lags=[0, 1, 2, 3, 5],
    )
    row = 1000
    advice = sensor.whatif(run.frame(), run.frame()["time"][row], "Ammonia flow", change=-4)
    settled = [
        simulate_unit(60 * (row + 15), 60, seed=1, manual_ammonia=(60 * row, flow)).truth["Outlet NOx"][-1]
        for flow in (advice.present, advice.setting)
    ]
    assert advice.change == pytest.approx(settled[1] - settled[0], rel=0.2)

    # The model that rides through the inlet's purges has the same gain.
    rows = sensor.training.model.rows
    model, step = Model(sensor.file.session, sensor.spec), [f.input == "Ammonia flow" for f in rows.features]
    before, after = model(rows.X[:50]), model(rows.X[:50] + step)
    assert after["fallback"] - before["fallback"] == pytest.approx(after["value"] - before["value"], abs=1e-3)
