"""A simulated run, written the way a plant would hand it over."""

from pathlib import Path

from openpyxl import Workbook

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.disk.files import replacing
from softgauge_edge.errors import InputError
from softgauge_trainer.plant.instruments import UNITS
from softgauge_trainer.plant.lab import LAB_TAG, LAB_UNIT
from softgauge_trainer.plant.unit import UnitRun, table


def write_exports(run: UnitRun, folder: Path) -> tuple[Path, Path, Path]:
    """The historian's readings, the laboratory's workbook, and the true values that no plant has."""
    paths = readings, workbook, truth = folder / "dcs.csv", folder / "lab.xlsx", folder / "truth.csv"
    # A plant's own exports may well have these names.
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} is already there. Remove it, or name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    _write_csv(readings, run.times, run.readings)
    _write_csv(truth, run.times, {tag: values.round(4) for tag, values in run.truth.items()})
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Simulated fly ash")
    sheet.column_dimensions["A"].width = sheet.column_dimensions["B"].width = 20
    sheet.append(["Sample time", LAB_TAG])
    sheet.append([None, LAB_UNIT])
    closed = run.lab.times.astype("datetime64[ns]").astype("datetime64[ms]")
    for row in zip(closed.tolist(), run.lab.values.tolist(), strict=True):
        sheet.append(row)
    with replacing(workbook) as partial:
        book.save(partial)
    return paths


def _write_csv(path: Path, times: Ints, columns: dict[str, Floats]) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        for header in (["time", *columns], ["", *(UNITS[tag] for tag in columns)]):
            file.write(",".join(header).encode() + b"\n")
        table(times, columns).write_csv(file, include_header=False, datetime_format="%Y-%m-%d %H:%M:%S%.f")
