"""What `check` tries at each OPC UA server: the session, the clock, the nodes and a subscription."""

import asyncio
import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from asyncua import ua

from softgauge_edge.commissioning.observation import MISSING, Observation, observe
from softgauge_edge.config import Config
from softgauge_edge.errors import InputError
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.rates import rates
from softgauge_edge.settings.durations import format_duration
from softgauge_edge.sources.opcua import certificates
from softgauge_edge.sources.opcua.calls import Client
from softgauge_edge.sources.opcua.connection import connect
from softgauge_edge.sources.opcua.items import Items
from softgauge_edge.sources.opcua.redundancy import HEALTHY, NO_DATA, describe_level, service_level
from softgauge_edge.sources.opcua.settings import Server
from softgauge_edge.sources.opcua.subscription import Subscription
from softgauge_edge.sources.opcua.values import status_name
from softgauge_edge.sources.source import DEFAULT_SOURCE
from softgauge_edge.sources.tags import TagTable
from softgauge_edge.terminal.findings import Finding, Level

# What a trial subscription would log is given as findings.
logging.getLogger("softgauge_edge.sources.opcua").addHandler(logging.NullHandler())

CLOCK_TOLERANCE = 10.0
_SERVER_TIME = f"i={ua.ObjectIds.Server_ServerStatus_CurrentTime}"
_SECURITY = {"encrypt": "signed and encrypted", "sign": "signed", "none": "no security"}

Seen = dict[str, dict[str, Observation]]
"""By source, then by node. A source that gave nothing is left out."""


class _Visit(NamedTuple):
    findings: list[Finding]
    level: int = 0
    seen: dict[str, Observation] = {}  # noqa: RUF012


def check_certificates(servers: Sequence[Server], state_dir: Path) -> Iterator[Finding]:
    """Makes the gateway's certificate if there is none, as a first run would."""
    subject, settings = _subject("OPC UA certificates", servers[0]), servers[0].settings
    if settings.security == "none":
        remedy = f"Remove `security` from {servers[0].table} if the server can encrypt."
        yield Finding(Level.WARN, subject, f"None: plant values are neither signed nor encrypted. {remedy}")
        return
    try:
        own = certificates.client_identity(settings, state_dir)
        pins = {server: certificates.pinned_certificate(server, state_dir) for server in servers}
        warnings = certificates.expiry_warnings(servers, state_dir)
    except InputError as error:
        yield Finding(Level.FAIL, subject, str(error))
        return
    yield from (Finding(Level.WARN, subject, warning) for warning in warnings)
    for server in (server for server, pinned in pins.items() if pinned is None):
        yield Finding(
            Level.FAIL, subject, f"{server.endpoint} is not trusted yet. Run `softgauge-edge trust`."
        )
    if all(pins.values()) and not warnings:
        theirs = min(pinned.not_valid_after_utc for pinned in pins.values() if pinned)
        text = f"{own.path} lasts until {own.certificate.not_valid_after_utc:%Y-%m-%d}"
        yield Finding(Level.OK, subject, f"{text}, and the server's until {theirs:%Y-%m-%d}.")


async def visit_sources(
    config: Config, sensors: Sequence[Deployment], nodes: Mapping[str, Sequence[str]]
) -> tuple[list[Finding], Seen]:
    """`nodes` are those to look at, by source. Of a pair, both are tried, and the better one's are given."""
    servers = [server for name, settings in config.inputs.items() for server in settings.servers(name)]
    jobs = (_visit(server, config.state_dir, sensors, nodes.get(server.source, ())) for server in servers)
    visits = dict(zip(servers, await asyncio.gather(*jobs), strict=True))
    findings, seen = [], {}
    for name, settings in config.inputs.items():
        own = settings.servers(name)
        best = max((visits[server] for server in own), key=lambda visit: visit.level)
        for server in own:
            findings += visits[server].findings
            if visits[server] is not best and visits[server].level > NO_DATA:
                findings += _check_twin(server, visits[server].seen, best.seen)
        if best.level > NO_DATA:
            seen[name] = best.seen
        elif len(own) > 1:
            text = "Neither server of the pair gives values. Its tags and their estimates were not checked."
            findings.append(Finding(Level.FAIL, _subject("OPC UA server", own[0]), text))
    return findings, seen


async def _visit(
    server: Server, state_dir: Path, sensors: Sequence[Deployment], nodes: Sequence[str]
) -> _Visit:
    subject, settings = _subject("OPC UA server", server), server.settings
    login = f"as {settings.username}" if settings.username else "anonymous"
    text = f"{server.endpoint}: {_SECURITY[settings.security]}, {login}"
    try:
        async with connect(server, state_dir) as client:
            level = await service_level(client, server)
            findings = [
                Finding(Level.OK, subject, f"{text}, ServiceLevel {level}." if server.paired else f"{text}.")
            ]
            if level < HEALTHY:
                remedy = "Unless it stands by at that level by design, see the server's diagnostics."
                findings.append(Finding(Level.WARN, subject, f"{describe_level(server, level)} {remedy}"))
            findings += _check_clock(server, (await observe(client, [_SERVER_TIME]))[_SERVER_TIME].content)
            if level <= NO_DATA:
                return _Visit(findings)
            seen = await observe(client, nodes)
            findings += await _try_subscription(client, server, sensors, seen)
    except InputError as error:
        if not server.paired:
            return _Visit(
                [Finding(Level.FAIL, subject, f"{error} Its tags and their estimates were not checked.")]
            )
        # One of a pair may be off, but one that answers and refuses would fail on the day that it is needed.
        off = isinstance(error.__cause__, OSError)
        return _Visit(
            [Finding(Level.WARN if off else Level.FAIL, subject, f"{error} It could not take over.")]
        )
    return _Visit(findings, level, seen)


def _check_clock(server: Server, server_time: object) -> list[Finding]:
    if not isinstance(server_time, datetime):
        return []
    ahead, subject = (datetime.now(UTC) - server_time).total_seconds(), _subject("clock", server)
    whose = f"that of {server.endpoint}" if server.paired else "the server's"
    if abs(ahead) <= CLOCK_TOLERANCE:
        return [Finding(Level.OK, subject, f"Within {CLOCK_TOLERANCE:g} s of {whose}.")]
    gap = f"{abs(ahead):,.0f} s {'ahead of' if ahead > 0 else 'behind'} {whose}"
    remedy = "Estimates carry the gateway's time: set both clocks from the plant's time server."
    return [Finding(Level.WARN, subject, f"The gateway's is {gap}. {remedy}")]


def _check_twin(
    server: Server, seen: Mapping[str, Observation], best: Mapping[str, Observation]
) -> list[Finding]:
    lacking = [node for node in seen if seen[node].status in MISSING and best[node].status not in MISSING]
    text = f"{server.endpoint} does not give {_some(lacking)}, which its twin does. Configure both alike."
    return [Finding(Level.FAIL, _subject("OPC UA server", server), text)] if lacking else []


async def _try_subscription(
    client: Client, server: Server, sensors: Sequence[Deployment], seen: Mapping[str, Observation]
) -> list[Finding]:
    """Subscribe as the gateway would, since only then does a server say what rates it grants."""
    sampling, publishing = rates(sensors, server.source, server.settings)
    if not sampling:
        return []
    table, subscription = TagTable(), Subscription(client, lambda *_: None)
    columns = dict(zip(sampling, table.columns(list(sampling)), strict=True))
    items = Items(subscription, table.feed(server.source))
    await subscription.create(publishing)
    await items.sync({columns[tag]: interval for tag, interval in sampling.items()})
    await subscription.delete()

    subject, findings = _subject("subscription", server), []
    refused = {tag.node: items.failures[c] for tag, c in columns.items() if c in items.failures}
    if refused := {node: status for node, status in refused.items() if seen[node].status not in MISSING}:
        cause = status_name(next(iter(refused.values())))
        text = f"{server.endpoint} will not report {_some(list(refused))} ({cause}). Raise its limits."
        findings.append(Finding(Level.FAIL, subject, text))
    delays = {tag: subscription.lag + items.made[c].lag for tag, c in columns.items() if c in items.made}
    worst = {s.name: max(delays.get(tag, 0.0) for tag in s.mappings) for s in sensors if s.mappings}
    late = [s.name for s in sensors if worst.get(s.name, 0.0) > max(server.settings.max_delay, s.period)]
    slowest = max((item.sampling for item in items.made.values()), default=0.0)
    text = (
        f"{server.endpoint} samples every {format_duration(slowest)} at the slowest, "
        f"and sends every {format_duration(subscription.interval)}."
    )
    if late:
        text += (
            f" Values come up to {max(worst[name] for name in late):.1f} s late, so {_some(late)} "
            "would be uncertain. Let the server go faster, train at a longer period, or raise max_delay in "
            f"{server.table} if that delay does no harm."
        )
    return [*findings, Finding(Level.FAIL if late else Level.OK, subject, text)]


def _subject(what: str, server: Server) -> str:
    return what if server.source == DEFAULT_SOURCE else f"{what} of {server.source}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
