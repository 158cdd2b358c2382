"""How a candidate's trial stands: who is ahead, by which figures, and whether it is fit to be promoted."""

import math

from softgauge_edge.engine.quality import meaning
from softgauge_edge.sensor.batch_means import ErrorSeries, lead
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sinks.batch import Batch
from softgauge_edge.status.snapshot import CandidateReport, Health


def standing(
    name: str,
    candidate: SensorFile,
    since: int,
    health: tuple[Health, Health],
    errors: tuple[ErrorSeries, ErrorSeries],
    latest: Batch | None,
) -> CandidateReport:
    """Each pair is the model's and the candidate's, on the same references. `name` is its own in `latest`."""
    value, quality, reason = present(name, latest)
    verdict, unfit = candidate.spec.verdict, []
    if verdict.failed:
        unfit.append(f"The candidate failed its verdict: {verdict.headline.removeprefix('Fails: ')}")
    if value is None:
        unfit.append(f"The candidate gives no value. {meaning(reason) if reason else 'It has yet to start.'}")

    if by := lead(*errors):
        ahead, sentences = "model", ["The model is ahead of its candidate.", *unfit]
    elif (by := lead(errors[1], errors[0])) and not unfit:
        ahead, sentences = "candidate", ["The candidate is ahead."]
    else:
        ahead, sentences = "", unfit or ["Neither is ahead by more than chance."]
    sentences.append(_figures(*health, by))
    if value is not None:
        reading = f"{value:.6g} {candidate.spec.unit}".strip()
        sentences.append(f"It now gives {reading}, which is {quality}.")
        if reason:
            sentences.append(meaning(reason))
    return CandidateReport(candidate.id, since, ahead, *health, " ".join(sentences), value, quality, reason)


def present(name: str, latest: Batch | None) -> tuple[float | None, str, str]:
    names = [channel.name for channel in latest.channels] if latest else []
    if latest is None or name not in names:
        return None, "waiting", ""
    row = names.index(name)
    value = latest.value[row] if math.isfinite(latest.value[row]) else None
    return value, latest.quality[row], latest.reason[row]


def _figures(model: Health, candidate: Health, by: str) -> str:
    if not candidate.references:
        return "The two have had no reference in common yet."
    on = f"On {candidate.references:,} {'reference' if candidate.references == 1 else 'references'}"
    if by == "before":
        return (
            f"{on} they are level after correction. Before it, the candidate's RMSE is "
            f"{candidate.rmse_before:.3g} against the model's {model.rmse_before:.3g}."
        )
    return (
        f"{on} the candidate's RMSE is {candidate.rmse_after:.3g} against the model's {model.rmse_after:.3g}."
    )
