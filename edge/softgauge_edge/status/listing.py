"""As much of a snapshot as the page shows at once, so that its size does not grow with the gateway's."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from softgauge_edge.status.snapshot import SensorReport, Snapshot, TagReport

SENSORS, TAGS, NAMES = 12, 25, 3
_GRAVITY = {"bad": 0, "stale": 0, "uncertain": 1, "retrain": 2, "waiting": 3, "good": 4}

Item = TypeVar("Item", SensorReport, TagReport)


def view(snapshot: Snapshot, asked: Mapping[str, str]) -> dict[str, Any]:
    """`asked` has `only`, a sensor's name, and for each list its `find`, `troubled` and `page`."""
    plant, only = snapshot.plant, asked.get("only")
    own_sensors = [sensor for sensor in snapshot.sensors if only in (None, sensor.name)]
    own_tags = [tag for tag in plant.tags if only is None or only in tag.sensors]
    wanted = {"sensors_page": "0"} if only else asked
    sensors, paging = _page(own_sensors, "sensors", wanted, SENSORS, _need, lambda s: (s.name, s.reason))
    tags, tag_paging = _page(
        own_tags, "tags", asked, TAGS, lambda t: t.state, lambda t: (t.name, t.node, *t.sensors)
    )
    due = [sensor.name for sensor in snapshot.sensors if sensor.retrain]
    corrections = {s.name: plant.corrections[s.name] for s in sensors if s.name in plant.corrections}
    shown = [replace(tag, sensors=_few(tag.sensors)) for tag in tags]
    return {
        "status": replace(
            snapshot, sensors=sensors, plant=replace(plant, tags=shown, corrections=corrections)
        ),
        "sensors": paging | {"states": Counter(sensor.quality for sensor in snapshot.sensors)},
        "tags": tag_paging | {"states": Counter(tag.state for tag in own_tags)},
        "sources": {
            s.name: Counter(t.state for t in plant.tags if t.source == s.name) for s in plant.sources
        },
        "retrain": {"count": len(due), "names": due[:NAMES]},
    }


def some_of(names: Sequence[str]) -> str:
    return ", ".join(_few(names))


def _few(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(names) if len(names) <= NAMES else (*names[:NAMES], f"and {len(names) - NAMES} more")


def _need(sensor: SensorReport) -> str:
    if sensor.quality not in ("good", "waiting"):
        return sensor.quality
    return "uncertain" if sensor.faults else "retrain" if sensor.retrain else sensor.quality


def _page(
    items: Sequence[Item],
    kind: str,
    asked: Mapping[str, str],
    size: int,
    state: Callable[[Item], str],
    words: Callable[[Item], Iterable[str]],
) -> tuple[list[Item], dict[str, Any]]:
    text, troubled = asked.get(f"{kind}_find", "").strip().lower(), f"{kind}_troubled" in asked
    found = [
        item
        for item in items
        if not (troubled and state(item) == "good")
        and all(part in " ".join(words(item)).lower() for part in text.split())
    ]
    pages = -(-len(found) // size)
    # What needs attention is on the first page. Where all fit on one they keep their places.
    if pages > 1:
        found.sort(key=lambda item: (item.name.lower() != text, _GRAVITY[state(item)]))
    page = max(min(int(asked.get(f"{kind}_page", 0)), pages - 1), 0)
    return found[page * size :][:size], {"page": page, "pages": pages, "found": len(found)}
