"""The statistics by which regulators judge a predictive emission monitor, on hourly means.

They follow the style of US EPA Performance Specification 16 and 40 CFR 75.41, and certify nothing.
"""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri, stdtrit

from softgauge_edge.arrays import Floats
from softgauge_trainer.report.evidence import Evidence

HOUR = 3600
LEAST_COVERAGE = 0.75
FEWEST_HOURS = 9
_NAME = re.compile(
    r"(?<!i)nox(?!ious)|(?<![a-z])(no2|sox|so2|so3|hcl|dust|particulates?|emissions?|(?-i:CO2?(?!\d)))(?![a-z])"
    r"|氮氧化物|二氧化硫|一氧化碳|烟尘|粉尘|颗粒物|排放",
    re.IGNORECASE,
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z]{2})")
_UNIT = re.compile(r"mg/n?m\^?3|ppmv?d?$|lbs?/mmbtu", re.IGNORECASE)


@dataclass(frozen=True)
class EmissionsAudit:
    """`d` is the reference minus the estimate."""

    estimated: Floats
    reference: Floats
    mean_difference: float
    confidence: float
    """t s / sqrt(n), with the two-sided 95 % point of t."""
    relative_accuracy: float
    """In per cent."""
    variance_ratio: float
    critical_ratio: float
    correlation: float


def is_emission(name: str, unit: str) -> bool:
    name, unit = (unicodedata.normalize("NFKC", text) for text in (name, unit))
    spellings = name, _WORD_BREAK.sub(" ", name)
    return bool(any(map(_NAME.search, spellings)) or _UNIT.match(unit.replace(" ", "")))


def audit(estimated: Floats, reference: Floats) -> EmissionsAudit:
    """Of at least two pairs. A figure that would divide by zero is not finite."""
    count, difference = len(reference), reference - estimated
    confidence = stdtrit(count - 1, 0.975) * difference.std(ddof=1) / np.sqrt(count)
    with np.errstate(divide="ignore", invalid="ignore"):
        return EmissionsAudit(
            estimated,
            reference,
            float(difference.mean()),
            float(confidence),
            float(100 * (abs(difference.mean()) + confidence) / abs(reference.mean())),
            float(estimated.var() / reference.var()),
            float(fdtri(count - 1, count - 1, 0.95)),
            float(np.corrcoef(estimated, reference)[0, 1]),
        )


def audits(evidence: Evidence) -> dict[str, EmissionsAudit] | None:
    """Of the `sensor`, and of it `unaided`. Empty with too few hours, and None if this is no emission."""
    spec, wanted = evidence.spec, evidence.recipe.emissions
    if not (is_emission(spec.target, spec.unit) if wanted is None else wanted):
        return None
    series = {"sensor": evidence.trial.estimated, "unaided": evidence.baselines.get("unaided")}
    means = {name: hourly_means(evidence, values) for name, values in series.items() if values is not None}
    return {name: audit(*pair) for name, pair in means.items() if len(pair[0]) >= 3}


def hourly(evidence: Evidence) -> bool:
    """False for results that stand for more than an hour each, or that come less often."""
    timing = evidence.trial.timing
    return not evidence.history.timed or max(evidence.spacing, timing.window) * timing.period <= HOUR


def hourly_means(evidence: Evidence, estimated: Floats) -> tuple[Floats, Floats]:
    """Estimates and measurements at the same moments, by the plant's clock hour. Thin hours are left out."""
    measured, paired = evidence.trial.measured, np.isfinite(estimated) & np.isfinite(evidence.errors)
    if not evidence.history.timed or not hourly(evidence):
        return estimated[paired], measured[paired]
    # Hours are told apart in UTC, so that the one which repeats when clocks go back counts twice.
    instants = evidence.times(evidence.ticks)
    _, hour = np.unique(instants - evidence.clock(evidence.ticks) % (1000 * HOUR), return_inverse=True)
    expected = np.floor(HOUR / (evidence.spacing * evidence.trial.timing.period))
    counts = np.bincount(hour, paired)
    whole = (np.bincount(hour, np.isfinite(evidence.errors)) >= LEAST_COVERAGE * expected) & (counts > 0)
    sums = [np.bincount(hour, np.where(paired, values, 0))[whole] for values in (estimated, measured)]
    return sums[0] / counts[whole], sums[1] / counts[whole]
