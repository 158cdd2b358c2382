"""What each of the five papers compared, at what size, and what it reported."""

from dataclasses import dataclass, field
from typing import Any

from softgauge_trainer.plant.timeline import DAY, HOUR

Keys = dict[str, Any]
"""Changes to an example recipe. None removes a key."""


@dataclass(frozen=True)
class Contender:
    name: str
    changes: Keys = field(default_factory=dict)
    reported: str = ""
    beaten: bool = False
    """Whether the paper reports that its own method beats this one."""


@dataclass(frozen=True)
class Case:
    """Real measurements that stand in for the paper's. Each of `starts` is the first row of a run."""

    file: str
    changes: Keys
    starts: tuple[int, ...] = (0,)
    rows: int | None = None
    sampled_every: int = 1


@dataclass(frozen=True)
class Study:
    title: str
    train: int
    test: int
    duration: float
    period: float
    runs: int
    case: Case
    contenders: tuple[Contender, ...]
    """The paper's own method is first."""
    changes: Keys = field(default_factory=dict)


def uncorrected(every: str, delay: str) -> Keys:
    """The target is known this often and this late, but the sensor's own bias correction is off."""
    return {"reference": {"every": every, "delay": delay, "limit": 0}}


LINEAR = Contender("Linear, same features", {"model": {"kind": "linear"}})
BP, SVR = {"model": {"kind": "bp"}}, {"model": {"kind": "svr"}}
UNAIDED = {"reference": None}
PAPER_KELM = {"kind": "kelm", "scaling": "minmax", "bounds": {"C": [0.01, 100], "width": [0.01, 100]}}

STUDIES = {
    "nox-steady-svr": Study(
        "NOx at steady load: IPMI, then SVR",
        train=400,
        test=70,
        duration=10 * DAY,
        period=30,
        runs=5,
        case=Case(
            "turbine-nox.csv",
            {"target": "NOX", "period": "1h", "aggregate": None, "steady": {"tag": "TEY", "window": "2h"}},
            starts=(0, 7000, 14_000, 21_000, 28_000),
            rows=2000,
        ),
        contenders=(
            Contender("SVR on IPMI's inputs", reported="RMSE 3.93 mg/m³, MAPE 4.49 %"),
            Contender("SVR on all nine inputs", {"selection": None}, "MAPE 7.12 %", beaten=True),
            Contender("SVR on PMI's inputs", {"selection": {"method": "pmi"}}),
            LINEAR,
        ),
    ),
    "nox-transient-kelm": Study(
        "NOx in transients: KELM tuned by ACO + PSO",
        train=11_000,
        test=3900,
        duration=6 * DAY,
        period=30,
        runs=1,
        case=Case(
            "sncr-nox.csv", {"target": "NOX", "period": "12s", "selection": {"method": "mi", "max_inputs": 7}}
        ),
        contenders=(
            Contender("KELM, ACO + PSO", reported="RMSE 0.66 mg/m³"),
            Contender("KELM, PSO", {"model": PAPER_KELM | {"tuner": "pso"}}, "RMSE 0.89", beaten=True),
            Contender("ELM", {"model": {"kind": "elm", "scaling": "minmax"}}, "RMSE 4.25", beaten=True),
            LINEAR,
        ),
    ),
    "o2-jit": Study(
        "Flue-gas O2: just-in-time SVR",
        train=400,
        test=100,
        duration=4.5 * DAY,
        period=30,
        runs=3,
        case=Case(
            "coal-o2.csv",
            {"target": "BG3506A", "selection": {"max_inputs": 9}},
            starts=(0, 600, 1200),
            rows=600,
        ),
        contenders=(
            Contender("Just-in-time SVR, learning", uncorrected("10min", "10min"), "the least MSE and MAPE"),
            Contender("Global SVR", SVR | UNAIDED, "worse", beaten=True),
            Contender("9-23-1 network", BP | UNAIDED, "worse", beaten=True),
            Contender("Just-in-time SVR, library fixed", UNAIDED),
            Contender("Global SVR, corrected from the same references", SVR),
            Contender(LINEAR.name, LINEAR.changes | UNAIDED),
        ),
    ),
    "ph-lstm": Study(
        "Slurry pH: LSTM",
        train=6700,
        test=2000,
        duration=3 * HOUR,
        period=1,
        runs=1,
        case=Case(
            "sulfur.csv",
            {"target": "y2", "period": "1min", "longest_dead_time": "30min"} | uncorrected("1min", "5min"),
        ),
        # The last measured value is then as old as the one that the models read.
        changes={"period": "1s", "target_lags": [5], "running": None} | uncorrected("1s", "5s"),
        contenders=(
            Contender("LSTM", reported="RMSE 0.0166 and MAE 0.0140 below the LSSVM's"),
            Contender("LSSVM", {"model": {"kind": "lssvm"}}, "worse", beaten=True),
            Contender("Back-propagation network", BP, "worse", beaten=True),
            LINEAR,
        ),
    ),
    "fly-ash-pls": Study(
        "Carbon in fly ash: PLS",
        train=40,
        test=15,
        duration=20 * DAY,
        period=60,
        runs=5,
        case=Case("debutanizer.csv", {"target": "y", "period": "6min"} | UNAIDED, sampled_every=43),
        contenders=(
            Contender("PLS", reported="every error within 3 %"),
            Contender("Least squares", {"model": {"kind": "linear", "alpha": 0}}),
            LINEAR,
        ),
    ),
}
