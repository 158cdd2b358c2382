"""From a file or a DataFrame to recordings, with the file's name on every complaint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from polars.exceptions import PanicException, PolarsError

from softgauge_edge.errors import InputError
from softgauge_trainer.history.frames import read_frame, read_parquet
from softgauge_trainer.history.recording import record
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.table import NoDataError
from softgauge_trainer.history.track import Recording

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def load_file(source: Source) -> list[Recording]:
    """The kind of file is told from its first bytes: many an `.xls` from a historian is text."""
    path = Path(source.path)
    with _naming(str(path)):
        with path.open("rb") as file:
            signature = file.read(4)
        if signature in _WORKBOOKS:
            return _load_sheets(path, source)
        if signature == b"PAR1":
            return [record(read_parquet(path), source, path.name)]
        from softgauge_trainer.history.delimited import read_delimited

        return [record(read_delimited(path, source), source, path.name)]


def load_frame(frame: Any, options: Source) -> Recording:
    with _naming("DataFrame"):
        return record(read_frame(frame), options, "DataFrame")


def _load_sheets(path: Path, source: Source) -> list[Recording]:
    """Sheets with times are joined like files. If the largest has none, it alone is read."""
    from softgauge_trainer.history.workbook import open_sheets

    sheets = open_sheets(path, source)
    found: dict[str, Recording] = {}
    skipped: dict[str, str] = {}
    for sheet, read in sheets.items():
        try:
            found[sheet] = record(read(), source, f"{path.name}, sheet {sheet}")
        except NoDataError as error:
            skipped[sheet] = str(error)
        except InputError as error:
            choice = " Or choose another sheet with --sheet." if len(sheets) > 1 else ""
            raise InputError(f"Sheet {sheet!r}: {error}{choice}") from error
    if not found:
        raise InputError(" ".join(f"Sheet {sheet!r}: {reason}" for sheet, reason in skipped.items()))
    largest = max(found, key=lambda sheet: sum(track.count for track in found[sheet].tracks))
    used = [sheet for sheet in found if found[sheet].timed] if found[largest].timed else [largest]
    skipped |= {
        sheet: "It cannot be joined by time; --sheet would read it." for sheet in found if sheet not in used
    }
    found[used[0]].notes += [f"Sheet {sheet!r} is left out. {reason}" for sheet, reason in skipped.items()]
    return [found[sheet] for sheet in used]


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise InputError(f"{name} does not fit in memory. Export fewer tags or a shorter time.") from error
    except (PolarsError, PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read: {cause}. Save it as a plain CSV table.") from error
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
