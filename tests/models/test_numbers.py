"""Each method against an independent implementation, or its textbook definition."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import linear_model, svm
from sklearn.cross_decomposition import PLSRegression
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from softgauge_export.sensor import parity_bound
from softgauge_trainer.models import KELM, LSSVM, LSTM, PLS, SVR, Ridge, Scaled, kelm, svr
from tests.models.plants import LEVELS, SPREADS, plant_rows, rmse


def scaled_rows(count, seed=0):
    X, y = plant_rows(count, seed)
    return (X - LEVELS) / SPREADS, y - 999


X, y = scaled_rows(200)
X_NEW, Y_NEW = scaled_rows(300, seed=1)


def lab_results():
    """Forty results, and eight tags that move together."""
    random = np.random.default_rng(3)
    causes = random.normal(size=(40, 3))
    tags = causes @ random.normal(size=(3, 8)) + 0.3 * random.normal(size=(40, 8))
    return 100 + tags * np.logspace(-2, 2, 8), 3 + causes @ [1, -0.5, 0.3] + 0.2 * random.normal(size=40)


def test_ridge_matches_scikit_learn():
    expected = linear_model.Ridge(30).fit(X + 50, y).predict(X_NEW + 50)
    np.testing.assert_allclose(Ridge(30).fit(X + 50, y).predict(X_NEW + 50), expected, atol=1e-9)


@pytest.mark.parametrize("components", [1, 3, 8])
def test_pls_equation_and_vip_match_nipals(components):
    tags, results = lab_results()
    ours, theirs = PLS(components).fit(tags, results), PLSRegression(components).fit(tags, results)
    np.testing.assert_allclose(tags @ ours.coef_ + ours.intercept_, theirs.predict(tags), atol=1e-8)
    np.testing.assert_allclose(ours.standard_coef_, theirs.coef_[0] * tags.std(axis=0) / results.std())
    r2 = np.array([np.corrcoef(score, results)[0, 1] ** 2 for score in theirs.x_scores_.T])
    np.testing.assert_allclose(ours.vip_, np.sqrt(8 * theirs.x_weights_**2 @ r2 / r2.sum()))


def test_pls_takes_the_least_leave_one_out_press():
    tags, results = lab_results()
    left_out = [cross_val_predict(PLSRegression(n), tags, results, cv=LeaveOneOut()) for n in range(1, 9)]
    press = ((np.array(left_out) - results) ** 2).sum(axis=1)
    model = PLS().fit(tags, results)
    np.testing.assert_allclose(model.press_, press)
    assert model.components_ == press.argmin() + 1


@pytest.mark.parametrize("precomputed_rows", [0, 1000])
def test_svr_matches_scikit_learn(monkeypatch, precomputed_rows):
    monkeypatch.setattr(svr, "PRECOMPUTED_ROWS", precomputed_rows)
    expected = svm.SVR(C=5, gamma=1 / 8, epsilon=0.03, tol=1e-9).fit(X, y).predict(X_NEW)
    np.testing.assert_allclose(SVR(5, 2.0, 0.03).fit(X, y).predict(X_NEW), expected, atol=5e-3)


def test_svr_sheds_vectors_only_within_the_parity_bound():
    rows, target = scaled_rows(1500)
    whole, small = (SVR(1, 3.0, 0.005, compress).fit(rows, target) for compress in (False, True))
    assert len(small.centres_) <= len(whole.centres_) / 2
    bound = parity_bound(target.std(), rmse(whole.predict(rows), target))
    assert np.abs(small.predict(rows) - whole.predict(rows)).max() <= bound
    narrow = SVR(1, 0.2, 0.005, compress=True).fit(rows, target)
    assert len(narrow.centres_) > 1400


def test_kelm_is_kernel_ridge():
    expected = KernelRidge(alpha=1 / 90, kernel="rbf", gamma=1 / 8).fit(X, y).predict(X_NEW)
    np.testing.assert_allclose(KELM(90, 2.0).fit(X, y).predict(X_NEW), expected, atol=1e-8)


def test_lssvm_solves_the_bordered_system():
    system = np.ones((len(X) + 1, len(X) + 1))
    system[0, 0], system[1:, 1:] = 0, np.exp(-cdist(X, X, "sqeuclidean") / 8) + np.eye(len(X)) / 20
    bias, *weights = np.linalg.solve(system, [0, *y])
    expected = np.exp(-cdist(X_NEW, X, "sqeuclidean") / 8) @ weights + bias
    np.testing.assert_allclose(LSSVM(20, 2.0).fit(X, y).predict(X_NEW), expected, atol=1e-8)


@pytest.mark.parametrize("kind", [KELM, LSSVM])
@pytest.mark.parametrize("candidates", [800, 25_000])
def test_low_rank_error_is_within_two_percent_of_exact(monkeypatch, kind, candidates):
    monkeypatch.setattr(kelm, "CANDIDATE_ROWS", candidates)
    rows, target = scaled_rows(2100)
    low_rank, exact = kind(50, 2.0).fit(rows, target), kind(50, 2.0, centres=2100).fit(rows, target)
    assert len(low_rank.centres_) <= 1000
    assert rmse(low_rank.predict(X_NEW), Y_NEW) == pytest.approx(rmse(exact.predict(X_NEW), Y_NEW), rel=0.02)


def test_kelm_turns_exact_when_no_low_rank_will_do(monkeypatch):
    monkeypatch.setattr(kelm, "MOST_CENTRES", 1000)
    assert len(KELM(50, 0.3).fit(*scaled_rows(2100)).centres_) == 2100


def test_lstm_reads_each_inputs_taps_oldest_first():
    torch = pytest.importorskip("torch")
    model = LSTM(steps=2, hidden=5, layers=2, epochs=2, skip=False).fit(X, y)
    a_now, a_before, b_now, b_before = X_NEW.T
    sequence = np.array([[a_before, b_before], [a_now, b_now]]).transpose(0, 2, 1)
    states, _ = model.network_.lstm(torch.tensor(sequence, dtype=torch.float32))
    np.testing.assert_allclose(
        model.predict(X_NEW), model.network_.head(states[-1]).detach()[:, 0], atol=1e-6
    )


def test_min_max_scaling_takes_inputs_to_the_unit_interval():
    centres = Scaled(KELM(), "minmax").fit(*plant_rows(50)).model_.centres_
    np.testing.assert_allclose([centres.min(axis=0), centres.max(axis=0)], [[0] * 4, [1] * 4])


@pytest.mark.parametrize("width", [1e-12, 1e12])
def test_low_rank_fit_ends_at_any_width(width):
    assert np.isfinite(KELM(width=width, centres=150).fit(X, y).predict(X_NEW)).all()
