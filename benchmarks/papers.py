"""Each paper's comparison at the paper's size, on the simulated unit and on real measurements.

python -m benchmarks.papers [--quick] [--cases FOLDER] [STUDY ...]

Every contender is the paper's recipe in examples/papers with a few keys changed, trained and then replayed
through the engine. Small studies are run several times, on other seeds or other stretches of the data. Errors
are pooled over the runs, on the test rows that every contender answered. examples/README.md has the cases.
"""

import argparse
import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import softgauge_trainer
from benchmarks.paper_studies import STUDIES, Case, Keys, Study
from softgauge_edge.arrays import Floats
from softgauge_trainer.history import History, Source, from_frame, read_history
from softgauge_trainer.numerics.figures import accuracy, rmse
from softgauge_trainer.plant.exports import write_exports
from softgauge_trainer.plant.unit import simulate_unit

RECIPES = Path(__file__).parents[1] / "examples" / "papers"
LAST_VALUE = "Last measured value"
# These keys name the simulated unit's tags.
OF_THE_UNIT = dict.fromkeys(["inputs", "tags", "running"])
QUICK_ROWS = 1000
QUICK_MODEL = {"lstm": {"epochs": 10}, "jit": {"generations": 2}, "kelm": {"generations": 3}}


def simulated(study: Study, recipe: Keys) -> Iterator[History]:
    for seed in range(study.runs):
        with tempfile.TemporaryDirectory() as folder:
            write_exports(simulate_unit(study.duration, study.period, seed=seed), Path(folder))
            yield read_history([Source(Path(folder, Path(each["path"]).name)) for each in recipe["data"]])


def measured(case: Case, folder: Path) -> Iterator[History]:
    table = pl.read_csv(folder / case.file, try_parse_dates=True, infer_schema_length=None)
    sampled = pl.when(pl.int_range(pl.len()) % case.sampled_every == 0).then(case.changes["target"])
    for start in case.starts:
        yield from_frame(table.slice(start, case.rows).with_columns(sampled))


def run(study: Study, recipe: Keys, history: History, quick: bool) -> tuple[Floats, dict[str, Floats]]:
    """The test rows' measurements, and every contender's estimates of them."""
    estimates, rows = {}, min(study.train, QUICK_ROWS) if quick else study.train
    for contender in study.contenders:
        changed = recipe | contender.changes | {"data": None, "train_rows": rows, "refit": False}
        keys = {key: value for key, value in changed.items() if value is not None}
        if quick:
            keys["model"] = keys["model"] | QUICK_MODEL.get(keys["model"]["kind"], {})
        training = softgauge_trainer.train(history, **keys).training
        estimates[contender.name] = training.trial.estimated
        if contender is study.contenders[0]:
            truth, baselines = training.trial.measured, {LAST_VALUE: training.baselines["last_value"]}
            if "target_lags" in keys:
                baselines[f"{contender.name}, analyser gone"] = training.baselines["unaided"]
    estimates |= baselines
    answered = np.flatnonzero(np.isfinite(list(estimates.values())).all(axis=0)[: study.test])
    return truth[answered], {name: values[answered] for name, values in estimates.items()}


def report(study: Study, place: str, runs: list[tuple[Floats, dict[str, Floats]]]) -> None:
    truth = np.concatenate([each for each, _ in runs])
    own, *_ = names = list(runs[0][1])
    reported = {contender.name: contender.reported for contender in study.contenders}
    print(f"\n**{study.title}; {place}.** {len(truth):,} test rows; runs: {len(runs)}.\n")
    print("| Model | RMSE | MAE | MAPE | Largest | Runs lost to the first | Reported |\n" + "|---" * 7 + "|")
    errors = {}
    for name in names:
        pooled = accuracy(np.concatenate([estimates[name] for _, estimates in runs]), truth)
        errors[name] = pooled["rmse"]
        won = sum(rmse(estimates[own] - y) < rmse(estimates[name] - y) for y, estimates in runs)
        cells = [
            name,
            f"{pooled['rmse']:.4g}",
            f"{pooled['mae']:.4g}",
            "" if pooled["mape"] is None else f"{pooled['mape']:.2f} %",
            f"{pooled['largest']:.3g}",
            "" if name == own else f"{won} of {len(runs)}",
            reported.get(name, ""),
        ]
        print(f"| {' | '.join(cells)} |")
    print(f"\n{verdict(study, errors)}", flush=True)


def verdict(study: Study, errors: dict[str, float]) -> str:
    """A lead of under 1 % counts as none."""
    own = errors[study.contenders[0].name]
    rivals = [contender.name for contender in study.contenders if contender.beaten]
    sentences = []
    if unbeaten := [name for name in rivals if own > 0.99 * errors[name]]:
        sentences.append(f"The paper's ranking does not hold. Not beaten: {'; '.join(unbeaten)}.")
    elif rivals:
        sentences.append("The paper's ranking holds.")
    return " ".join([*sentences, f"Least error: {min(errors, key=errors.__getitem__)}."])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}")
    parser.add_argument("--cases", type=Path, metavar="FOLDER", help="the folder of real measurements")
    parser.add_argument("--quick", action="store_true", help="one short run of each")
    options = parser.parse_args()
    if unknown := set(options.studies) - set(STUDIES):
        parser.error(f"there is no study {unknown.pop()!r}; choose from {', '.join(STUDIES)}")
    studies = {name: STUDIES[name] for name in options.studies or STUDIES}
    for study in studies.values():
        if options.cases and not (options.cases / study.case.file).is_file():
            parser.error(f"{options.cases} has no {study.case.file}")
    for name, study in studies.items():
        written = tomllib.loads((RECIPES / f"{name}.toml").read_text(encoding="utf-8"))
        # A paper that names no lags uses none.
        recipe = {"lags": [0]} | written | study.changes
        places = {"simulated unit": (recipe, simulated(study, recipe))}
        if options.cases:
            adapted = recipe | OF_THE_UNIT | study.case.changes
            places[study.case.file] = (adapted, measured(study.case, options.cases))
        for place, (keys, histories) in places.items():
            start, runs = time.process_time(), []
            for history in [next(histories)] if options.quick else histories:
                runs.append(run(study, keys, history, options.quick))
            report(study, place, runs)
            print(f"({time.process_time() - start:.0f} CPU s)")


if __name__ == "__main__":
    main()
