"""What `inspect` says about a history, as plain data."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from softgauge_edge.settings.durations import format_duration
from softgauge_trainer.history.history import History
from softgauge_trainer.history.track import Samples
from softgauge_trainer.preparation.compression import likely_sentinels, straight_runs
from softgauge_trainer.preparation.filled import QUICKEST_LABORATORY, Recovered, recover


def summarise(history: History) -> dict[str, Any]:
    tags = {tag: _summarise_tag(history, tag) for tag in history.tags}
    return {
        "rows": history.rows,
        "start": iso(history.start) if history.timed else None,
        "end": iso(history.end) if history.timed else None,
        "period_s": history.period,
        "timezone": history.zone,
        "tags": tags,
        "notes": list(history.notes),
        "warnings": [*history.warnings, *_warnings(tags), *_filled(history)],
        "declaration": "\n\n".join(source.as_toml() for source in history.sources),
    }


def plant_time(history: History, instant: int) -> str:
    return f"{_moment(instant).astimezone(ZoneInfo(history.zone or 'UTC')):%Y-%m-%d %H:%M:%S}"


def _moment(instant: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=instant // 1000)


def iso(instant: int) -> str:
    return _moment(instant).isoformat().replace("+00:00", "Z")


def _summarise_tag(history: History, tag: str) -> dict[str, Any]:
    track = history.tracks[tag]
    samples = track.samples()
    valid = samples.values[~np.isnan(samples.values)]
    runs = straight_runs(samples)
    spacing = history.spacing(tag) if history.timed else None
    return {
        "count": len(valid),
        "min": float(valid.min()) if len(valid) else None,
        "max": float(valid.max()) if len(valid) else None,
        "mean": float(np.sum(valid / len(valid))) if len(valid) else None,
        "unit": track.unit,
        "invalid": len(samples.values) - len(valid),
        "blank": len(track.rows) - len(samples.values),
        "spacing_s": spacing,
        "on_change": history.timed and history.on_change(tag),
        "straight_share": round(runs.share, 3),
        "resolution_s": (runs.resolution or spacing) if history.timed else None,
        "sentinels": [
            {"value": value, "count": count} for value, count in sorted(likely_sentinels(valid).items())
        ],
    }


def _filled(history: History) -> list[str]:
    def found_in(tag: str) -> Recovered | None:
        """Results that are far apart show in a thinned stretch, which is quicker to search."""
        times, values = history.tracks[tag].samples()
        step = max(int(QUICKEST_LABORATORY / 10 / (history.spacing(tag) or np.inf)), 1)
        thinned = Samples(times[::step][:20_000], values[::step][:20_000])
        return recover(thinned) and recover(history.samples(tag))

    found = {tag: found_in(tag) for tag in history.tags} if history.timed else {}
    return [
        f"{tag} {one.how}. As a target, it is cut back to those."
        for tag, one in found.items()
        if one and one.spacing >= QUICKEST_LABORATORY
    ]


def _warnings(tags: dict[str, dict[str, Any]]) -> list[str]:
    holders: dict[str, list[str]] = {}
    for name, tag in tags.items():
        for sentinel in tag["sentinels"]:
            holders.setdefault(f"{sentinel['value']:.8g}", []).append(f"{name} ({sentinel['count']:,}×)")
    warnings = [
        f"{value} looks like a stand-in for no value in {', '.join(names)}. If it is, give --missing {value}."
        for value, names in holders.items()
    ]
    for name, tag in tags.items():
        if tag["count"] and not tag["sentinels"] and (size := max(tag["max"], -tag["min"])) > 1e20:
            warnings.append(f"{name} reaches {size:.3g}, which no instrument reads. Check it at its source.")
        if tag["resolution_s"] != tag["spacing_s"]:
            every = format_duration(round(tag["resolution_s"] / tag["spacing_s"]) * tag["spacing_s"])
            warnings.append(f"{name} is mostly straight lines, with a real point about every {every}.")
    return warnings
