import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import gaussian_kde

from benchmarks.selection import METHODS, ar4, chosen, mexican_hat, tar2
from softgauge_edge.errors import InputError
from softgauge_trainer.cli import main
from softgauge_trainer.numerics.information import mutual_information, normal_scores
from softgauge_trainer.selection import SelectionSettings, select


@pytest.fixture
def random():
    return np.random.default_rng(7000)


def test_information_agrees_with_scipy_kernel_densities(random):
    x = random.normal(size=500)
    x, y = normal_scores(x), normal_scores(x + x**2 + random.normal(size=500))
    px, py = (gaussian_kde(values, 500 ** (-1 / 6))(values) for values in (x, y))
    expected = np.log(gaussian_kde([x, y])([x, y]) / (px * py)).mean()
    assert mutual_information(x, y) == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("make", [ar4, tar2, mexican_hat])
def test_ipmi_mostly_finds_exactly_the_true_set(make, random):
    problems = [make(500, random) for _ in range(8)]
    assert sum(chosen(problem) == problem[2] for problem in problems) >= 7


@pytest.mark.parametrize("settings", [*METHODS.values(), SelectionSettings(method="mi")])
def test_every_method_finds_inputs_with_no_correlation(settings, random):
    found = chosen(mexican_hat(400, random), settings)
    assert {0, 1} <= found and len(found) <= 4


def test_inputs_that_act_only_together_are_found(random):
    X = random.normal(size=(500, 12))
    assert chosen((X, X[:, 3] * X[:, 8] + 0.2 * random.normal(size=500), None)) == {3, 8}


def test_a_stand_in_is_dropped_once_its_sources_are_in(random):
    X = random.normal(size=(400, 5))
    X[:, 2] = X[:, 0] + X[:, 1] + 0.4 * X[:, 2]
    result = select(X, X[:, 0] + X[:, 1] + 0.1 * random.normal(size=400), list("abcde"))
    assert sorted(result.selected) == ["a", "b"]
    assert [step.action for step in result.trace if step.name == "c"] == ["add", "drop"]
    assert result.trace[-1].rmse == pytest.approx(0.1, rel=0.2)


def test_unrelated_drifting_tags_are_not_chosen(random):
    walks = random.normal(size=(800, 16)).cumsum(axis=0)
    assert chosen((walks[:, 1:], walks[:, 0], None)) == set()


def test_gaps_spikes_and_dead_tags_do_not_mislead(random):
    X = random.normal(size=(900, 8))
    y = X[:, 0] + np.abs(X[:, 1]) + 0.2 * random.normal(size=900)
    X[random.random(X.shape) < 0.05], X[5, 0], X[9, 1], y[::100] = np.nan, 1e6, np.inf, -9999
    X[:, 5], X[:, 6], X[:, 7] = 3.0, np.nan, X[:, 0]
    result = select(X, y, list("abcdefgh"))
    assert result.selected == ("a", "b")
    assert result.skipped == {"f": "constant", "g": "mostly missing", "h": "the same as a"}


@pytest.mark.parametrize("method", ["ipmi", "pmi", "mi"])
def test_max_inputs_keeps_the_strongest(method, random):
    X = random.normal(size=(600, 4))
    assert chosen((X, X @ [1, 4, 2, 0], None), SelectionSettings(method=method, max_inputs=1)) == {1}


@pytest.mark.parametrize(("y", "message"), [(np.ones(50), "does not vary"), (np.full(50, np.nan), "0 valid")])
def test_a_useless_target_is_refused(y, message, random):
    with pytest.raises(InputError, match=message):
        select(random.normal(size=(50, 2)), y, ["a", "b"])


@pytest.fixture
def run(tmp_path, random):
    X = random.normal(size=(200, 3))
    table = np.column_stack([X, X[:, 0] - 2 * X[:, 2] + 0.1 * random.normal(size=200)])
    path = tmp_path / "data.csv"
    np.savetxt(path, table, "%.4f", ",", header="[b]Air,Noise,负荷,O2", comments="", encoding="utf-8")
    return lambda *options: CliRunner().invoke(main, ["select", str(path), *options])


def test_the_command_prints_names_as_they_are(run):
    assert json.loads(run("--target", "o2", "--json").stdout)["selected"] == ["负荷", "[b]Air"]
    assert run("--target", "O2").stdout.count("[b]Air") == 2


def test_the_command_obeys_inputs_and_exclude(run):
    result = run("--target", "O2", "--inputs", "noise, 负荷,O2,[b]Air", "--exclude", "[b]air", "--json")
    assert json.loads(result.stdout)["selected"] == ["负荷"]


def test_the_command_suggests_a_mistyped_tag(run):
    result = run("--target", "Nose")
    assert result.exit_code == 2 and "Did you mean 'Noise'" in result.stderr
