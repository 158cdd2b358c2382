import base64
import copy

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import open_sensor
from softgauge_edge.sensor.inference import Model
from softgauge_edge.sensor.jit.model import JustInTimeModel
from softgauge_edge.sensor.jit.svr import solve_svr
from softgauge_trainer.models import Affine, Columns
from softgauge_trainer.models.jit import JustInTimeSVR
from tests.models.plants import plant_rows, rmse, sensor_file

FIXED = {"C": 10, "width": 3, "epsilon": 0.02, "distance_weight": 0.7}
X, y = plant_rows(400)
LATER, TRUTH = plant_rows(100, seed=1)


def on_gateway(model, rows=X, **heads):
    sensor = open_sensor(sensor_file({"value": model, **heads}, rows), "test")
    return JustInTimeModel(sensor.session, sensor.spec)


@pytest.fixture(scope="module")
def tuned():
    return JustInTimeSVR(clusters=3).fit(X, y)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.integers(1, 60),
    st.integers(1, 9),
    st.sampled_from([1e-3, 0.1, 3, 100, 1e4]),
    st.sampled_from([0.05, 1, 5, 300]),
    st.sampled_from([0, 0.01, 0.3, 5]),
    st.booleans(),
)
def test_the_solution_closes_the_duality_gap(seed, size, inputs, C, width, epsilon, repeats):
    random = np.random.default_rng(seed)
    samples = random.normal(size=(size, inputs)).round(0 if repeats else 9)
    targets = (samples[:, 0] + random.normal(size=size) / 3).round(1 if repeats else 9)
    kernel = rbf_kernel(samples, gamma=0.5 / width**2)
    beta, bias = solve_svr(kernel, targets, C, epsilon)
    losses = np.maximum(np.abs(targets - kernel @ beta - bias) - epsilon, 0)
    gap = beta @ kernel @ beta + C * losses.sum() - targets @ beta + epsilon * np.abs(beta).sum()
    assert abs(beta.sum()) <= 1e-8 * C and np.abs(beta).max() <= C * (1 + 1e-9)
    assert gap <= 1e-6 * C * size


@pytest.mark.parametrize("C", [0.002, 1, 50])
def test_the_gateway_agrees_with_scikit_learn_on_the_same_neighbours(C):
    model = JustInTimeSVR(**FIXED | {"C": C}, neighbours=30).fit(X, y)
    library, expected = model.library_, []
    for query, (near, own) in zip(model.scaler_.inputs(LATER), model.search(LATER), strict=True):
        svr = SVR(C=own.C, gamma=0.5 / own.width**2, epsilon=own.epsilon, tol=1e-9)
        expected += [svr.fit(library.samples[near], library.targets[near]).predict([query])[0]]
    np.testing.assert_allclose(on_gateway(model).run(LATER), y.mean() + y.std() * np.array(expected), 0, 1e-4)


def test_neighbours_are_the_most_similar_that_are_not_opposed():
    model = JustInTimeSVR(**FIXED, clusters=1).fit(X[:50], y[:50])
    samples = model.library_.samples
    for query, (near, _) in zip(model.scaler_.inputs(LATER), model.search(LATER), strict=True):
        cosine = samples @ query / np.linalg.norm(samples, axis=1) / np.linalg.norm(query)
        similarity = 0.7 * np.sqrt(np.exp(-((samples - query) ** 2).sum(axis=1))) + 0.3 * cosine
        assert near.tolist() == [i for i in np.argsort(-similarity) if cosine[i] >= 0][:35]


def test_tuning_gives_an_accurate_model_and_an_honest_error(tuned):
    error = rmse(on_gateway(tuned).run(LATER), TRUTH)
    assert error < 0.15 and 0.5 < tuned.validation_rmse_ / error < 2
    assert sum(cluster["rows"] for cluster in tuned.views_["clusters"]) == 400


def test_the_learned_similarity_sees_past_idle_lags_and_past_one_moment():
    random = np.random.default_rng(0)
    rows = lfilter([0.2], [1, -0.98], random.normal(size=(3300, 30)), axis=0)
    truth = np.tanh(rows[:, 0]) + rows[:, 1] / 2
    measured = truth + lfilter([0.04], [1, -0.95], random.normal(size=len(rows)))
    learned = JustInTimeSVR(C=10, width=5, epsilon=0.05).fit(rows[:3000], measured[:3000])
    paper = JustInTimeSVR(**FIXED).fit(rows[:3000], measured[:3000])
    error = rmse(on_gateway(learned, rows).run(rows[3000:]), truth[3000:])
    assert error < 0.5 * rmse(paper.predict(rows[3000:]), truth[3000:])
    assert (learned.chosen_["similarity"], paper.chosen_["similarity"]) == ("learned", "paper")


def test_tuning_for_each_query_works_in_the_trainer_only(tuned):
    model = copy.copy(tuned).set_params(tune="query")
    assert len({own for _, own in model.search(LATER[:10])}) > 3
    assert rmse(model.predict(LATER[:10]), TRUTH[:10]) < 0.3
    with pytest.raises(InputError, match="each query"):
        on_gateway(model)


def test_repeated_rows_and_tiny_clusters_export_alike():
    rows = np.random.default_rng(0).integers(0, 3, (400, 2)).astype(float)
    model = JustInTimeSVR(**FIXED, clusters=20).fit(rows, y)
    np.testing.assert_allclose(on_gateway(model, rows).run(rows), model.predict(rows), 0, 1e-7)


def test_a_missing_input_gives_no_value_but_other_heads_go_on():
    model = Columns(JustInTimeSVR(**FIXED), [0, 1, 2]).fit(X, y)
    local = on_gateway(model, fallback=Columns(Affine([2.0], 0.0), [1]))
    rows = LATER[:4].copy()
    rows[0, 0], rows[1, 2], rows[2, 3] = np.nan, np.inf, np.nan
    outputs = local.outputs(rows)
    assert np.isnan(outputs["value"]).tolist() == [True, True, False, False]
    np.testing.assert_allclose(outputs["fallback"], 2 * rows[:, 1])
    assert local.run(rows[:0]).shape == (0,)


@pytest.mark.parametrize("capacity", [400, 450])
def test_a_bounded_library_follows_drift_as_the_estimator_does(capacity):
    model = JustInTimeSVR(**FIXED, capacity=capacity).fit(X, y)
    local, (rows, values) = on_gateway(model), plant_rows(700, seed=2)
    for row, value in zip(rows, values + 2, strict=True):
        local.learn(row, value)
    assert len(local.library.targets) == capacity
    assert rmse(local.run(LATER), TRUTH + 2) < 0.3
    np.testing.assert_allclose(local.run(LATER), model.learn(rows, values + 2).predict(LATER), 0, 1e-7)


def test_a_long_stay_at_one_load_forgets_no_other():
    local = on_gateway(JustInTimeSVR(**FIXED, capacity=400).fit(X, y))
    for row in X[0] + 0.01 * (plant_rows(1000, seed=3)[0] - X.mean(axis=0)):
        local.learn(row, y[0])
    assert rmse(local.run(LATER), TRUTH) < 0.25


def test_learning_amends_a_repeat_and_ignores_nonsense(tuned):
    amended, direct = on_gateway(tuned), on_gateway(tuned)
    for row, value in [(LATER[0], 5.0), (LATER[1], np.nan), (LATER[1] * np.nan, 1.0), (LATER[0], 1000.0)]:
        amended.learn(row, value)
    direct.learn(LATER[0], 1000.0)
    assert amended.snapshot() == direct.snapshot()


@pytest.mark.parametrize("capacity", [400, 450])
def test_a_sample_is_replaced_and_withdrawn_by_its_key_across_a_restart(capacity):
    model, key = JustInTimeSVR(**FIXED, clusters=1, capacity=capacity).fit(X, y), 1_800_000_000_000_000_001
    mistaken, restarted, direct = (on_gateway(model) for _ in range(3))
    mistaken.learn(LATER[0], TRUTH[0] + 5, key)
    mistaken.learn(LATER[1], TRUTH[1] + 5, key + 1)
    restarted.restore(mistaken.snapshot())
    restarted.unlearn(key)
    restarted.unlearn(key + 2)
    for local in (restarted, direct):
        local.learn(LATER[2], TRUTH[2] + 1, key + 1)
    np.testing.assert_allclose(restarted.run(LATER), direct.run(LATER), 0, 1e-7)
    assert [(local.library.targets > 5).sum() for local in (mistaken, restarted)] == [2, 0]


def test_a_snapshot_without_keys_loads(tuned):
    running, restarted = on_gateway(tuned), on_gateway(tuned)
    running.learn(LATER[0], TRUTH[0] + 5, 1)
    state = msgspec.msgpack.decode(running.snapshot())
    restarted.restore(msgspec.msgpack.encode({name: state[name] for name in ("origin", "rows", "clusters")}))
    np.testing.assert_array_equal(restarted.run(LATER), running.run(LATER))


def test_forgetting_goes_back_to_the_library_in_the_file(tuned):
    sensor = open_sensor(sensor_file({"value": tuned}, X), "test")
    model = Model(sensor.session, sensor.spec)
    model.jit.learn(LATER[0], 1000.0)
    assert model(LATER[:1])["value"] != pytest.approx(tuned.predict(LATER[:1]))
    model.forget()
    np.testing.assert_allclose(model(LATER[:3])["value"], tuned.predict(LATER[:3]), 0, 1e-7)


def test_a_restart_changes_nothing_now_or_later():
    model = JustInTimeSVR(**FIXED, capacity=420).fit(X, y)
    running, restarted = on_gateway(model), on_gateway(model)
    for step, (row, value) in enumerate(zip(LATER, TRUTH + 1, strict=True)):
        running.learn(row, value)
        restarted.learn(row, value)
        if step in (7, 63):
            restarted = on_gateway(model)
            restarted.restore(running.snapshot())
    np.testing.assert_array_equal(restarted.run(X[:60]), running.run(X[:60]))


def test_a_damaged_or_foreign_snapshot_changes_nothing(tuned):
    local = on_gateway(tuned)
    local.learn(LATER[0], 1001.0)
    good = local.snapshot()
    state = msgspec.msgpack.decode(good)
    far = np.array([1e8]).tobytes() + state["rows"][8:]
    changes = [{"origin": b"x"}, {"rows": far}, {"rows": state["rows"] * 2}, {"clusters": b""}]
    for data in [b"", good[:-9], *(msgspec.msgpack.encode(state | change) for change in changes)]:
        with pytest.raises(InputError):
            local.restore(data)
    assert local.snapshot() == good


@pytest.mark.parametrize(
    "change",
    [
        {"capacity": 10**9},
        {"capacity": 50},
        {"neighbours": 20},
        {"weights": [1.0] * 9},
        {"clusters": []},
        {"target_spread": 0},
        {"table": "not base64!"},
        {"table": base64.b64encode(np.full((100, 5), np.nan).tobytes()).decode()},
    ],
)
def test_a_damaged_library_is_refused(tuned, change):
    sensor = open_sensor(sensor_file({"value": tuned}, X[:5]), "test")
    with pytest.raises(InputError, match="just-in-time library"):
        JustInTimeModel(
            sensor.session, msgspec.structs.replace(sensor.spec, library=sensor.spec.library | change)
        )


def test_a_capacity_below_the_neighbours_is_refused():
    with pytest.raises(InputError, match="capacity is 10"):
        JustInTimeSVR(capacity=10).fit(X, y)
