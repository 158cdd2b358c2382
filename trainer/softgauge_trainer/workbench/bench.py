"""Everything that one workbench works with."""

from contextlib import suppress
from pathlib import Path

from softgauge_edge.errors import InputError
from softgauge_trainer.workbench.catalogue import Catalogue
from softgauge_trainer.workbench.exports import Exports
from softgauge_trainer.workbench.folder import Folder
from softgauge_trainer.workbench.gateways import Gateways
from softgauge_trainer.workbench.jobs import Jobs
from softgauge_trainer.workbench.site import SiteFile


class Bench:
    def __init__(self, path: Path) -> None:
        self.folder = Folder(path)
        self.site = SiteFile(self.folder)
        self.catalogue = Catalogue(self.folder)
        self.exports = Exports(self.folder, self.site, self.catalogue)
        self.gateways = Gateways(self.folder, self.site)
        self.jobs = Jobs()

    @property
    def zone(self) -> str | None:
        """Plant time: as it was given here, or else in any recipe."""
        if given := self.site.read().timezone:
            return given
        declared = (source.timezone for entry in self.catalogue.entries() for source in entry.data)
        return next(filter(None, declared), None)

    def warm_up(self) -> None:
        """Reads the recipes and sensors while the browser starts."""
        with suppress(InputError):
            for entry in self.catalogue.entries():
                entry.trained()
