"""A report, as the commands and the Python API hand it out."""

import html
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from softgauge_edge.disk.files import PAGE, REPORT, check_output, replacing
from softgauge_trainer.report.bands import operating_range
from softgauge_trainer.report.baselines import compare
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.rendering import render
from softgauge_trainer.report.verdict import judge

if TYPE_CHECKING:
    from softgauge_trainer.training.pipeline import Training


class Page:
    """What has an `html` of its own."""

    _kind = PAGE

    @cached_property
    def html(self) -> str:
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str], force: bool = False) -> Path:
        check_output(Path(path), self._kind, force=force)
        with replacing(Path(path)) as partial:
            partial.write_bytes(self.html.encode())
        return Path(path)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


class Report(Page):
    """Printed, it is the verdict. A notebook shows the whole page."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self._kind = evidence, REPORT if evidence.training else PAGE
        self._baselines, self._bandings = compare(evidence), operating_range(evidence)
        self.verdict = judge(evidence, self._baselines, self._bandings)

    @staticmethod
    def of(training: "Training") -> "Report":
        dataset = training.dataset
        evidence = Evidence(
            training.sensor,
            training.model.recipe,
            dataset.history,
            training.trial,
            training.baselines,
            training.effects,
            dataset.removed,
            training.warnings,
            dataset.leaks,
            dataset.unvetted.missing(dataset.test.ticks),
            training,
        )
        return Report(evidence)

    @property
    def figures(self) -> dict[str, float | None]:
        """`rmse`, `mae`, `within` and the rest, and the RMSE of each baseline, such as `last_value_rmse`."""
        return self.evidence.figures | {f"{key}_rmse": own.rmse for key, own in self._baselines.items()}

    @cached_property
    def html(self) -> str:
        """One page, which needs no other file and no network."""
        return render(self.evidence, self.verdict, self._baselines, self._bandings)

    def __repr__(self) -> str:
        return f"{self.evidence.spec.target}. {self.verdict}"
