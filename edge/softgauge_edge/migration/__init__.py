"""State folders of earlier releases, taken into the journal once.

Their ticks need no change. Their other files stay until the first result or order makes them stale, so a
prompt rollback loses nothing. They are then moved aside, and an earlier release starts afresh. What that
writes meanwhile is merged at the next upgrade.
"""

import hashlib
import logging
from contextlib import closing, suppress
from functools import partial
from itertools import count
from pathlib import Path

from softgauge_edge.config import Config
from softgauge_edge.disk.files import file_hash
from softgauge_edge.disk.statedir import FolderInUse, holding, make_folder
from softgauge_edge.errors import InputError
from softgauge_edge.journal.entries import Note, Role
from softgauge_edge.journal.journal import Journal

log = logging.getLogger(__name__)


def open_journal(config: Config) -> Journal:
    """For the holder of the state folder."""
    journal = Journal(config.state_dir, config.record.size)
    journal.check()
    if files := _old_files(config.state_dir):
        digest = hashlib.sha256("".join(map(file_hash, files)).encode()).hexdigest()
        done = Note(event="migrated", facts={"files": digest})
        if not any((note.event, note.facts) == (done.event, done.facts) for note in journal.log.of(Note)):
            from softgauge_edge.migration.merging import migrate

            migrate(journal, config, done)
        journal.before_news = partial(_set_aside, config.state_dir)
    return journal


def migrate_if_idle(config: Config) -> None:
    """For a command that only reads."""
    if _old_files(config.state_dir):
        with suppress(FolderInUse), holding(config.state_dir):
            open_journal(config).close()


def last_roles(state_dir: Path) -> dict[str, Role]:
    """Each sensor as it last ran, by its lineage. Nothing is written."""
    from softgauge_edge.migration.files import read_lineages

    with closing(Journal(state_dir, 0)) as journal:
        return journal.roles or read_lineages(state_dir)


def _old_files(state_dir: Path) -> list[Path]:
    patterns = "sensors/*.state", "record/*.references", "lineages.json"
    return [path for pattern in patterns for path in sorted(state_dir.glob(pattern))]


def _set_aside(state_dir: Path) -> None:
    aside = next(path for number in count(1) if not (path := state_dir / "migrated" / str(number)).exists())
    try:
        for path in _old_files(state_dir):
            moved = aside / path.relative_to(state_dir)
            make_folder(moved.parent)
            path.replace(moved)
    except (OSError, InputError) as error:
        log.warning("The stale state of an earlier release cannot be moved to %s (%s).", aside, error)
