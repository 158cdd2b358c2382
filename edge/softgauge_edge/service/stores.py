"""All that the service keeps in its state folder."""

from collections.abc import Callable, Sequence

from softgauge_edge.config import Config
from softgauge_edge.record.recorder import Recorder
from softgauge_edge.service.audit import Audit
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.lineage import Lineages
from softgauge_edge.service.saved import SavedStates


class Stores:
    """Opening them writes nothing."""

    def __init__(self, config: Config, now: Callable[[], int]) -> None:
        self.folder, self.now = config.state_dir, now
        self.saved, self.lineages = SavedStates(self.folder), Lineages(self.folder)
        self.recorder = Recorder(self.folder / "record", config.record.size)
        self.audit = Audit(self.folder, now, self.saved.later)
        self._latest = 0.0, ""
        """The furthest back that a sensor may need the record, in seconds, and its name."""

    @property
    def problems(self) -> list[str]:
        problems = [self.saved.problem, self.recorder.problem, self.audit.problem]
        reach, (needed, name) = (self.now() - self.recorder.dropped_until) / 1e9, self._latest
        if 0 < reach < needed:
            problems.append(
                f"The record is full after {reach / 3600:.1f} h, and a late result for {name!r} can need "
                f"{needed / 3600:.1f} h of it. Raise size_mb in [record]."
            )
        return list(filter(None, problems))

    def commit(self, deployments: Sequence[Deployment], steps: dict[str, float]) -> None:
        """These sensors run from now on. `steps` are by name, for those whose model has been replaced."""
        self._latest = max((_lateness(sensor), sensor.name) for sensor in deployments)
        before = self.lineages.entries
        self.lineages.commit(deployments, self.now())
        if self.lineages.entries != before:
            self.audit.add_changes(before, self.lineages.entries, steps)
            self.saved.attempt("lineages", self.lineages.write)

    def close(self) -> None:
        """Wait for what is being written."""
        self.recorder.close()
        self.audit.write()
        self.saved.close()


def _lateness(sensor: Deployment) -> float:
    """Seconds from the start of a sample to a result that has taken twice the usual delay."""
    reference = sensor.file.spec.reference
    if not reference or not sensor.short_past or sensor.streamed:
        return 0.0
    return (sensor.file.spec.lead + reference.window + 2 * reference.delay) * sensor.period
