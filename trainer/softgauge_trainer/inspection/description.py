"""What `inspect` says about a sensor file: plain data, and that as text."""

from collections import Counter
from typing import Any

import msgspec

from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.settings.durations import format_duration, to_ns
from softgauge_edge.terminal.printing import printable
from softgauge_trainer.inspection.summary import iso
from softgauge_trainer.preparation.new_data import usual_map


def describe(sensor: SensorFile) -> dict[str, Any]:
    """Times are ISO 8601 UTC, and a key that ends in `_s` is seconds."""
    spec, reference = sensor.spec, sensor.spec.reference
    tags = (*spec.tags, *spec.reference_tags)
    return {
        "id": sensor.id,
        "format": spec.format,
        "target": spec.target,
        "unit": spec.unit,
        "period_s": spec.period if spec.timed else None,
        "horizon_s": spec.horizon * spec.period,
        "model": spec.recipe.get("model", {}).get("kind", "auto") if spec.recipe else None,
        **{key: _iso(spec, key) for key in ("trained_from", "trained_until")},
        "running": spec.running,
        "reference": reference
        and {f"{key}_s": getattr(reference, key) * spec.period for key in ("every", "delay", "window")},
        "inputs": {
            input.name: [
                {"lag_s": feature.lag * spec.period, "time_constant_s": feature.tau * spec.period}
                for feature in spec.features
                if feature.input == input.name
            ]
            for input in spec.inputs
        },
        "tags": {tag.name: {"unit": tag.unit, "low": tag.low, "high": tag.high} for tag in tags},
        "witnesses": {
            tag.name: {"unit": tag.unit, "low": tag.low, "high": tag.high} for tag in spec.witnesses
        },
        "secondary": spec.secondary and spec.secondary.input,
        "map": usual_map(spec),
        "figures": spec.figures,
        "verdict": msgspec.to_builtins(spec.verdict),
        "asked": spec.asked or None,
        "recipe": spec.recipe,
    }


def as_text(about: dict[str, Any]) -> str:
    recipe, figures, unit = about["recipe"], about["figures"], about["unit"]
    shares: Counter[str] = Counter()
    for member in recipe.get("blend", ()):
        shares[member["kind"]] += member["weight"]
    blend = ", ".join(f"{kind} {share / shares.total():.2f}" for kind, share in shares.most_common())
    files = ", ".join(source["path"] for source in recipe.get("data", ()))
    learned = about["trained_from"] and f"{about['trained_from']} to {about['trained_until']}"
    spans = {key: format_duration(seconds) for key, seconds in (about["reference"] or {}).items()}
    facts = [
        ("Target", about["target"] + (f", in {unit}" if unit else "")),
        ("Sensor", f"{about['id']}, format {about['format']}"),
        ("Verdict", about["verdict"]["headline"]),
        ("Period", format_duration(about["period_s"]) if about["period_s"] else "any: its rows had no times"),
        ("Horizon", about["horizon_s"] and format_duration(about["horizon_s"])),
        ("Model", about["model"] and about["model"] + (f" ({blend})" if blend else "")),
        ("Trained on", ", ".join(filter(None, [files, learned]))),
        ("Test", figures.get("test_rmse") is not None and _tested(figures, unit)),
        ("Tolerance", recipe.get("tolerance") and f"{recipe['tolerance']:g} {unit}"),
        ("Runs while", about["running"]),
        ("References", "every {every_s}, {delay_s} late".format(**spans) if spans else "none expected"),
        ("Secondary", about["secondary"]),
        ("Window", recipe.get("reference", {}).get("window")),
        ("Excluded", ", ".join((about["asked"] or {}).get("exclude", ()))),
        *(("Omitted", _omitted(omission)) for omission in recipe.get("omit", ())),
        *(("Map", f"{ours} is the export's {theirs}") for ours, theirs in about["map"].items()),
    ]
    lines = [f"{name:<12}{text}" for name, text in facts if text]
    if findings := [c for c in about["verdict"].get("checks", ()) if c["outcome"] in ("fail", "caution")]:
        lines += ["", "Found at training:", *("  {outcome:<8}{text}".format(**check) for check in findings)]
    lines += ["", "Inputs:", *(f"  {name}: {_dynamics(taps)}" for name, taps in about["inputs"].items())]
    lines += ["", "Tags for the gateway to map, with their range in training:"]
    lines += [f"  {name}: {_range(tag)}" for name, tag in about["tags"].items()]
    if witnesses := about["witnesses"].items():
        lines += [
            "",
            "Witnesses, which it can do without:",
            *(f"  {name}: {_range(tag)}" for name, tag in witnesses),
        ]
    return "\n".join(map(printable, lines))


def _iso(spec: Sensor, key: str) -> str | None:
    """Rows that came without times count from 1970."""
    seconds = spec.figures.get(key)
    if seconds is None or not spec.timed or (spec.figures.get("trained_from") or 0) < 365 * 86400:
        return None
    return iso(to_ns(seconds))


def _tested(figures: dict[str, Any], unit: str) -> str:
    rows = f" on {figures['test_rows']:,.0f} measurements" if figures.get("test_rows") else ""
    inside = f", {figures['test_inside']:.0%} inside the interval" if figures.get("test_inside") else ""
    return f"RMSE {figures['test_rmse']:.3g}{f' {unit}'.rstrip()}{rows}{inside}"


def _range(tag: dict[str, Any]) -> str:
    return "unknown" if None in (tag["low"], tag["high"]) else "{low:.5g} to {high:.5g} {unit}".format(**tag)


def _omitted(omission: dict[str, Any]) -> str:
    why = f" ({omission['why']})" if "why" in omission else ""
    return f"{', '.join(omission.get('tags', ['every tag']))}, {omission['from']} to {omission['to']}{why}"


def _dynamics(taps: list[dict[str, float]]) -> str:
    def spread(seconds: list[float]) -> str:
        ends = (round(end) if end > 10 else end for end in (min(seconds), max(seconds)))
        return " to ".join(dict.fromkeys(map(format_duration, ends)))

    if not taps:
        return "only watched"
    lags, filters = (
        [tap["lag_s"] for tap in taps],
        [tap["time_constant_s"] for tap in taps if tap["time_constant_s"]],
    )
    text = f"{spread(lags)} ago" if any(lags) else "at once"
    return text + (f", through filters of {spread(filters)}" if filters else "")
