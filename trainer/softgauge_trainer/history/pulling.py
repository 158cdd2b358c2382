"""History from OPC UA servers, written as a long table without ever being in memory whole."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from asyncua import ua

from softgauge_edge.config import Config, TagMapping
from softgauge_edge.disk.files import replacing
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.sources.opcua.calls import Client
from softgauge_edge.sources.opcua.history import StalledError, read_pages
from softgauge_edge.sources.opcua.nodes import resolve
from softgauge_edge.sources.opcua.redundancy import connect_best
from softgauge_edge.sources.opcua.values import status_name
from softgauge_edge.sources.source import HistoryPage

BUFFERED_SAMPLES = 250_000
# The server's answers that concern one node, and not the session.
_NO_HISTORY = ("BadNodeId", "BadHistoryOperation", "BadNotReadable", "BadUserAccessDenied", "BadNoData")


@dataclass(frozen=True)
class Request:
    """From `start` up to but not including `end`. `initial` puts each tag's earlier value at `start`."""

    tags: Mapping[str, TagMapping]
    start: int
    end: int
    initial: bool = False


@dataclass
class Pulled:
    counts: dict[str, int] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def mapped_tags(config: Config, wanted: Sequence[str]) -> dict[str, TagMapping]:
    """Those of `[tags]` and of each sensor. A name mapped a second way becomes `sensor.name`."""
    tags: dict[str, TagMapping] = {}
    for prefix, table in [
        ("", config.tags),
        *((f"{sensor.name}.", sensor.tags) for sensor in config.sensors),
    ]:
        for name, entry in table.items():
            mapping = TagMapping(node=entry) if isinstance(entry, str) else entry
            tags[name if tags.get(name, mapping) == mapping else prefix + name] = mapping
    for name in wanted:
        if name not in tags:
            raise InputError(f"The configuration has no tag {name!r}.{suggest(name, tags)}")
    if not tags:
        raise InputError("The configuration has no tags. Give each a node under [tags].")
    return {name: tags[name] for name in wanted or tags}


async def pull(
    config: Config, request: Request, output: Path, progress: Callable[[str, float], None]
) -> Pulled:
    """Calls `progress` with the tag in hand and the share of the work done."""
    pulled = Pulled()

    async def pull_tag(client: Client, tag: str, node: ua.NodeId | None) -> None:
        done = len(pulled.counts) + len(pulled.skipped)

        def add(page: HistoryPage) -> None:
            spool.add(_rows(tag, request.tags[tag], page))
            pulled.counts[tag] = pulled.counts.get(tag, 0) + len(page.times)
            share = (int(page.times[-1]) - request.start) / (request.end - request.start)
            progress(tag, (done + share) / len(request.tags))

        refusal = await _read_tag(client, node, request, add)
        if tag not in pulled.counts:
            pulled.skipped[tag] = refusal or "no values in that time"
        elif refusal:
            raise InputError(f"The server stopped partway through {tag!r}: {refusal}. Try again.")
        progress(tag, (done + 1) / len(request.tags))

    with (
        replacing(output) as partial,
        tempfile.TemporaryDirectory(prefix=".pull-", dir=output.parent) as folder,
    ):
        spool = _Spool(Path(folder))
        by_source: dict[str, list[str]] = {}
        for tag, mapping in request.tags.items():
            by_source.setdefault(mapping.source, []).append(tag)
        servers = {source: config.inputs[source].servers(source) for source in by_source}
        for source in list(by_source)[1:]:
            # A source that is down is found before hours are spent on the others.
            async with connect_best(servers[source], config.state_dir):
                pass
        for source, tags in by_source.items():
            async with connect_best(servers[source], config.state_dir) as client:
                nodes = await resolve(client, [request.tags[tag].node for tag in tags])
                for tag, node in zip(tags, nodes, strict=True):
                    await pull_tag(client, tag, node)
        if not pulled.counts:
            reasons = "; ".join(f"{tag}: {reason}" for tag, reason in list(pulled.skipped.items())[:5])
            asked = " and ".join(server.endpoint for each in servers.values() for server in each)
            raise InputError(
                f"{asked} gave no history ({reasons}). "
                "Check --start and --end, and that the server keeps the history of these nodes."
            )
        spool.write(partial, as_csv=output.suffix.lower() == ".csv")
    return pulled


async def _read_tag(
    client: Client, node: ua.NodeId | None, request: Request, add: Callable[[HistoryPage], None]
) -> str:
    """Why the server gives no history of the node, or nothing."""
    if node is None:
        return "the server has no such namespace"
    try:
        if request.initial:
            # Reading backwards works on more servers than asking for bounding values does.
            last = await anext(read_pages(client, node, request.start, 0, size=1), None)
            if last and last.times[-1] < request.start:
                add(HistoryPage(np.array([request.start]), last.values[-1:], last.doubtful[-1:]))
        async for page in read_pages(client, node, request.start, request.end):
            if (keep := (page.times >= request.start) & (page.times < request.end)).any():
                add(HistoryPage(page.times[keep], page.values[keep], page.doubtful[keep]))
    except StalledError as error:
        return str(error)
    except ua.UaStatusCodeError as error:
        if not status_name(error.code).startswith(_NO_HISTORY):
            raise
        return f"the server answers {status_name(error.code)}"
    return ""


def _rows(tag: str, mapping: TagMapping, page: HistoryPage) -> pl.DataFrame:
    return pl.select(
        tag=pl.lit(tag),
        time=pl.Series(page.times // 1000).cast(pl.Datetime("us", "UTC")),
        value=pl.Series(page.values * mapping.scale + mapping.offset, nan_to_null=True),
        quality=pl.Series(np.select([np.isnan(page.values), page.doubtful], ["Bad", "Uncertain"], "Good")),
    )


class _Spool:
    """Rows wait on disk in numbered parts, which are streamed into one file at the end."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._rows = folder, 0
        self._parts: list[Path] = []
        self._waiting: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> None:
        self._waiting.append(rows)
        self._rows += len(rows)
        if self._rows >= BUFFERED_SAMPLES:
            self._flush()

    def write(self, path: Path, as_csv: bool) -> None:
        self._flush()
        rows = pl.scan_parquet(self._parts, glob=False)
        if as_csv:
            rows.sink_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
        else:
            rows.sink_parquet(path)

    def _flush(self) -> None:
        if self._waiting:
            self._parts.append(self._folder / f"{len(self._parts)}.parquet")
            pl.concat(self._waiting).write_parquet(self._parts[-1])
            self._waiting, self._rows = [], 0
