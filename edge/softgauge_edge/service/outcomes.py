"""What became of references and orders, for the logs and the record."""

import logging
from contextlib import suppress
from functools import partial

import msgspec

from softgauge_edge.durations import iso
from softgauge_edge.engine.references import VERDICTS, Outcome
from softgauge_edge.errors import InputError
from softgauge_edge.record.results import Result
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.orders import EFFECTIVE
from softgauge_edge.service.recalling import estimate_for
from softgauge_edge.service.stores import Stores
from softgauge_edge.statedir import append_private

log = logging.getLogger(__name__)

RECENT_BYTES = 5 * 2**20
"""Beyond this `corrections.jsonl` starts anew, and one old file is kept."""
STREAM_AUDIT_INTERVAL = 3600 * 10**9
"""How often the audit log notes a correction that follows frequent references."""


class OutcomeLog:
    def __init__(self, stores: Stores) -> None:
        self._stores, self._path = stores, stores.folder / "corrections.jsonl"
        self._audited: dict[tuple[str, str], tuple[int, float]] = {}
        """When each model's correction was last noted, and as what."""

    def reference(
        self, sensor: Deployment, outcome: Outcome, before: float | None, after: float, user: str | None
    ) -> None:
        """`before` and `after` are the correction. `before` and `user` are None if it was read from a tag."""
        _, sampled, value, verdict, estimate, *_ = outcome
        if verdict != "unknown" and (user is not None or not sensor.streamed):
            self.keep(sensor, sampled, value, verdict, user)
        if sensor.candidate:
            return
        log.log(
            logging.INFO if verdict in EFFECTIVE else logging.WARNING,
            "Sensor %r: reference %.6g of %s: %s. The correction is %+.4g.",
            *(sensor.name, value, iso(sampled), VERDICTS[verdict], after),
        )
        facts = {"sampled": iso(sampled), "value": value}
        self._recent(sensor.name, verdict, **facts, model=estimate, correction=after)
        noted, was = self._audited.get(sensor.key, (0, None))
        if verdict not in EFFECTIVE:
            return
        if user or not sensor.often_measured:
            self._audit(sensor, verdict, was if before is None else before, after, **facts, user=user or None)
        elif abs(self._stores.now() - noted) >= STREAM_AUDIT_INTERVAL:
            self._audit(sensor, "following", was, after)

    def order(self, sensor: Deployment, action: str, user: str, before: float, after: float) -> None:
        log.info("Sensor %r: %s ordered %s at a correction of %+.4g.", sensor.name, user, action, before)
        self.keep(sensor, self._stores.now(), before, action, user)
        self._recent(sensor.name, action, user=user, correction=before)
        self._audit(sensor, action, before, after, user=user)

    def keep(self, sensor: Deployment, sampled: int, value: float, verdict: str, user: str | None) -> None:
        result = Result(
            lineage=sensor.lineage,
            model=sensor.file.id,
            candidate=sensor.candidate,
            sampled=sampled,
            received=self._stores.now(),
            value=value,
            verdict=verdict,
            offered=user is not None,
            user=user or "",
        )
        self._stores.recorder.add_result(partial(self._with_estimate, sensor, result))

    def _with_estimate(self, sensor: Deployment, result: Result) -> Result:
        if result.verdict in VERDICTS:
            with suppress(InputError):
                if estimate := estimate_for(self._stores.recorder.record, sensor, result.sampled):
                    fields = zip(("uncorrected", "corrected", "lower", "upper"), estimate, strict=True)
                    return msgspec.structs.replace(result, **dict(fields))
        return result

    def _audit(
        self, sensor: Deployment, event: str, before: float | None, after: float, **facts: object
    ) -> None:
        self._audited[sensor.key] = self._stores.now(), after
        step = None if before is None else after - before
        self._stores.audit.add(
            event, sensor=sensor.name, model=sensor.file.id, **facts, correction=after, step=step
        )

    def _recent(self, sensor: str, event: str, **facts: object) -> None:
        line = msgspec.json.encode(
            {"time": iso(self._stores.now()), "sensor": sensor, "event": event, **facts}
        )
        self._stores.saved.later(self._append, line + b"\n")

    def _append(self, line: bytes) -> None:
        with suppress(OSError, InputError):  # Saving the sensor's state reports a full disk.
            if append_private(self._path, line) > RECENT_BYTES:
                self._path.replace(self._path.with_suffix(".old.jsonl"))
