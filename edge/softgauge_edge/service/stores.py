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

    @property
    def problems(self) -> list[str]:
        return list(filter(None, [self.saved.problem, self.recorder.problem, self.audit.problem]))

    def commit(self, deployments: Sequence[Deployment], steps: dict[str, float]) -> None:
        """These sensors run from now on. `steps` are by name, for those whose model has been replaced."""
        before = self.lineages.entries
        self.lineages.commit(deployments, self.now())
        if self.lineages.entries != before:
            self.audit.add_changes(before, self.lineages.entries, steps)
            self.saved.attempt(self.lineages.write)

    def close(self) -> None:
        """Wait for what is being written."""
        self.recorder.close()
        self.audit.write()
        self.saved.close()
