"""What the stages of this package know of one sensor."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from softgauge_edge.sensor.inference import Model
from softgauge_edge.sensor.schedule import schedule_of
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.sensor.tags import source_tags


@dataclass(frozen=True)
class Referenced:
    owner: int
    name: str
    spec: Sensor
    model: Model
    span: slice
    """Where its features are."""
    columns: Mapping[str, int]
    held: bool
    recorded: bool
    matching: bool
    """These four are as in `Binding`."""

    @cached_property
    def streamed(self) -> bool:
        """An analyser's tag feeds its filter directly, and other results are checks on that analyser."""
        schedule, reference = schedule_of(self.spec), self.spec.reference
        if not reference or schedule.kind != "analyser" or schedule.window > 1 or self.spec.library:
            return False
        return any(tag in self.columns for probe in reference.input.probes for tag in source_tags(probe))

    @cached_property
    def reach(self) -> int:
        """How many ticks before a result's own its match draws on."""
        schedule = schedule_of(self.spec)
        return self.spec.lead + schedule.window + (schedule.every if self.streamed else 0)
