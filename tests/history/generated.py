"""Simulated exports in random layouts, with the series that each truly holds."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from softgauge_trainer.history import Source
from tests.history.exports import text

QUANTITIES = ["NOx", "Chloride", "Kohlenstoff", "氧量", "10LAB10CT001"]
PLACE_HEADERS = ["Boiler", "LOCATION_CODE", "Stelle", "próbka", "k"]
PLACES = [["A", "B", "C"], ["inlet", "outlet", "stack"], ["1", "2", "3"], ["Northfield", "Riverbend", "Lake"]]
QUALITIES = [
    ("Quality", "Good", "Bad"), ("Valid", "Y", "N"), ("Validity", "1", "0"), ("Quality", "192", "0"),
    ("Questionable", "N", "Y"), ("Flag", "N", "D"), ("Quality", "0", "1"), ("Quality", "1", "0"),
    ("QC", "A", "X"), ("Status", "", "E"),
]  # fmt: skip
JUNK = -999.5


@dataclass
class Export:
    """`series` has each one's good values. No value is in two of them, and a bad one is JUNK."""

    series: list[list[float]]
    files: list[str] = field(default_factory=list)
    declared: list[dict] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)
    """The columns that the reader may stop and ask about."""

    def sources(self, folder, declared=False):
        paths = [folder / f"export{number}.csv" for number in range(len(self.files))]
        for path, content in zip(paths, self.files, strict=True):
            path.write_text(content, encoding="utf-8")
        return [
            Source(path, **keys if declared else {}) for path, keys in zip(paths, self.declared, strict=True)
        ]


def generate(seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    quantities = list(random.permutation(QUANTITIES)[: pick(1, 2, 3)])
    places, place_header = pick(*PLACES)[: pick(2, 3)], pick(*PLACE_HEADERS)
    told_by = pick("column", "column", "column", "header", "file")
    long = told_by != "header" and pick(True, False)
    timing = "shared" if told_by == "header" else pick("shared", "staggered", "in turn", "irregular")
    count, step, apart = pick(12, 30), pick(60, 3600, 86_400), pick(0, 40)
    quality = pick(None, pick(*QUALITIES)) if long else None
    bad_share = (
        pick(0.05, 0.3) if told_by == "file" or (quality and quality[1] in "01AN") else pick(0.05, 0.3, 0.7)
    )

    seconds, values = {}, {}
    noise = iter(random.permutation(2000) / 1000 + 0.0005)
    for number, place in enumerate(places):
        offset = {"staggered": step // 20, "in turn": step // len(places)}.get(timing, 0) * number
        ticks = (
            np.cumsum(random.integers(1, 2 * step, count))
            if timing == "irregular"
            else step * np.arange(count)
        )
        seconds[place] = ticks + offset
        for level, quantity in enumerate(quantities):
            good = np.round([10 + 200 * level + apart * number + next(noise) for _ in range(count)], 4)
            bad = (random.random(count) < bad_share) & (np.arange(count) > 0) & bool(quality)
            values[place, quantity] = np.where(bad, JUNK, good)

    export = Export([[value for value in own if value != JUNK] for own in values.values()])
    export.doubtful = [place_header] + ([quality[0]] if quality else [])
    time_header, tag_header, value_header = pick(("Time", "Tag", "Value"), ("kiedy", "co", "ile"))
    if quality:
        value_header = "Value"

    def stamp(place, row):
        return datetime(2025, 3, 13) + timedelta(seconds=int(seconds[place][row]))

    def rows_of(place):
        if not long:
            return [[stamp(place, n), *(values[place, q][n] for q in quantities)] for n in range(count)]
        return [
            [stamp(place, n), q, value, *([quality[1 + int(value == JUNK)]] if quality else [])]
            for q in quantities
            for n, value in enumerate(values[place, q])
        ]

    names = [time_header, *([tag_header, value_header] if long else quantities), *(quality or ())[:1]]
    keys = {"series_columns": (tag_header,) * long, "quality": {quality[0]: quality[1:2]} if quality else {}}
    if told_by == "header":
        upper = [time_header, *(cell for q in quantities for cell in [q, *[pick("", q)] * (len(places) - 1)])]
        lower = ["", *(f"Side {place}" for _ in quantities for place in places)]
        body = [
            [stamp(places[0], n), *(values[p, q][n] for q in quantities for p in places)]
            for n in range(count)
        ]
        tables = [([upper, lower], body, keys)]
    elif told_by == "file":
        tables = [([names], rows_of(place), keys | {"suffix": place}) for place in places]
    else:
        at = pick(0, 1, len(names))
        body = [[*row[:at], place, *row[at:]] for place in places for row in rows_of(place)]
        keys["series_columns"] += (place_header,)
        tables = [([[*names[:at], place_header, *names[at:]]], body, keys)]

    separator, order = pick(",", ";", "\t"), pick("as it is", "by time", "newest first")
    titles = pick([], [["Plant report"], []], [["Exported", "2025-04-01 08:00"], ["Rows", count], []])
    for header, body, keys in tables:
        if order != "as it is":
            body.sort(
                key=lambda row: next(c for c in row if isinstance(c, datetime)), reverse=order != "by time"
            )
        if pick(False, False, True):
            header = [[*header[0], "Analyst"], *([*row, ""] for row in header[1:])]
            body = [[*row, pick("Li", "Wu")] for row in body]
        export.files.append(text([*titles, *header, *body], separator))
        rows = tuple(range(len(titles) + 1, len(titles) + len(header) + 1))
        export.declared.append(keys | {"header_rows": rows, "time_column": (time_header,)})
    return export
