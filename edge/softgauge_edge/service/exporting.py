"""A sensor's record as CSV: its history, for `train` and `predict`, or what it published."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.references.held import HeldResults
from softgauge_edge.journal.entries import Ruling
from softgauge_edge.journal.journal import Journal
from softgauge_edge.journal.results import standing
from softgauge_edge.record.tables import FIELDS, NUMBERS, TEXTS, Layout, TickTable
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.settings.durations import to_ns

EXPORTED = ("applied", "amended", "confirmed", "input_fault", "unmatched")
"""The verdicts on results that a later model may learn from. A check would replace a reading."""


class Written(NamedTuple):
    rows: int = 0
    first: str = ""
    last: str = ""
    references: int = 0
    remapped: frozenset[str] = frozenset()
    """The tags of which something was left out, since it was read otherwise than they are now."""
    rows_left_out: int = 0

    def then(self, times: Sequence[str], references: int = 0) -> "Written":
        rows, references = self.rows + len(times), self.references + references
        return self._replace(rows=rows, first=self.first or times[0], last=times[-1], references=references)

    def without(self, tags: Iterable[str], rows: int = 0) -> "Written":
        return self._replace(remapped=self.remapped.union(tags), rows_left_out=self.rows_left_out + rows)


def write_history(
    journal: Journal, sensor: Deployment, start: int, end: int, file: BinaryIO, all_mappings: bool = False
) -> Written:
    """An unavailable tag is `NaN`. The target is blank at a tick that brought no reference.

    A node, scale or offset may have been changed because it was wrong. So, unless `all_mappings` are wanted,
    what it gave is left out: the whole tick if the model needs that tag.
    """
    spec, tags = sensor.file.spec, sensor.series
    rulings = standing(journal.log.of(Ruling, lineage=sensor.lineage))
    span = range(start - to_ns(sensor.period), end + 1)
    results = [r for r in rulings if r.user is not None and r.sampled in span and r.verdict in EXPORTED]
    written, needed = Written(), {tag.name for tag in spec.tags}
    if not all_mappings and any(map(sensor.remapped, results)):
        written, results = written.without([spec.target]), [r for r in results if not sensor.remapped(r)]
    if spec.target in sensor.tags:
        results = []  # The column is an input too, and has to stay as the sensor read it.
    plain = bool(results) or any(tag.name == spec.target for tag in spec.reference_tags)
    names = list(dict.fromkeys([*tags, spec.target] if plain else tags))
    measured = [at for at, tag in enumerate(names) if tag in sensor.measured or tag not in tags]
    sampled = np.array([result.sampled for result in results], np.int64)
    held = None
    if measured and spec.reference and spec.reference.every > 1:
        each = np.ones(len(measured), np.int64)
        held = HeldResults(Memory(), each, spec.reference.every * each, np.full(len(each), spec.half_width))

    # A spreadsheet would run a name that begins like a formula. The trainer drops the space again.
    headings = [f" {name}" if name.startswith(tuple("=+-@")) else name for name in names]
    file.write(_lines([["time", *headings]]))
    for layout, table in journal.record.of_tags(tags, sensor.period, sensor.lineage, start, end):
        remapped = set() if all_mappings else _remapped(layout, sensor)
        written = written.without(remapped, len(table) if remapped & needed else 0)
        if remapped & needed:
            continue
        columns = [at if tag in tags and tag not in remapped else -1 for at, tag in enumerate(names)]
        table = table.select(np.array(columns))
        cells, readings = table.values.astype(object), table.values[measured]
        readings[table.doubtful[measured]] = np.nan
        blank = np.isnan(readings) | (~held(readings.T).any(axis=1) if held else False)
        cells[measured] = np.where(blank, "", readings.astype(object))
        step = to_ns(layout.period)
        for at in range(*sampled.searchsorted([table.times[0] - step, table.times[-1]], "right")):
            time = tick_of(results[at].sampled, layout.period) * step
            if table.times[row := table.times.searchsorted(time)] == time:
                cells[names.index(spec.target), row] = results[at].value
        times = _stamps(table.times, layout.period)
        # The JSON encoder writes numbers several times faster than the csv module does.
        text = msgspec.json.encode(np.vstack([np.array(times, object), cells]).T.tolist())
        file.write(text[2:-2].replace(b"],[", b"\n").replace(b"null", b"NaN").replace(b'"', b"") + b"\n")
        written = written.then(times, int((cells[measured] != "").any(axis=0).sum()))
    return written


def _remapped(layout: Layout, sensor: Deployment) -> set[str]:
    """The tags that it then read from another node, or with another scale or offset."""
    member = layout.published.get(sensor.lineage)
    then = {} if member is None else layout.members[member].tags
    now = sensor.series
    return {tag for tag in then.keys() & now.keys() if layout.series[then[tag]].origin != now[tag].origin}


def write_estimates(journal: Journal, sensor: Deployment, start: int, end: int, file: BinaryIO) -> Written:
    ahead = sensor.file.spec.horizon * to_ns(sensor.period)
    names = ["time", "value", "lower", "upper", "quality", "reason"]
    if ahead:
        names.append("for_time")
    names += ["flags", "uncorrected"]
    file.write(_lines([names]))
    written = Written()
    for layout, table in journal.record.of_sensor("ticks", sensor.lineage, start, end):
        columns = dict(_fields(table))
        columns |= {"time": _stamps(table.times, layout.period)}
        columns |= {"for_time": _stamps(table.times + ahead, layout.period)} if ahead else {}
        rows = [row for row in zip(*(columns[name] for name in names), strict=True) if row[4]]
        if rows:
            file.write(_lines(rows))
            written = written.then([row[0] for row in rows])
    return written


def _fields(table: TickTable) -> Iterator[tuple[str, list[str]]]:
    for name in NUMBERS:
        numbers = msgspec.json.encode(table.values[FIELDS.index(name)].tolist()).decode()
        yield name, numbers[1:-1].replace("null", "").split(",")
    for name in TEXTS:
        yield name, table.words(FIELDS.index(name))


def _stamps(times: Ints, period: float) -> list[str]:
    return np.datetime_as_string(times.astype("datetime64[ns]"), "ms" if period % 1 else "s", "UTC").tolist()


def _lines(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
