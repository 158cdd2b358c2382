"""What jobs do in their own processes: each is one command's work."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from softgauge_trainer.history import Source, read_history
from softgauge_trainer.history.joining import plant_zone
from softgauge_trainer.history.zones import read_instant, write_instant
from softgauge_trainer.progress import Progress
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.report.words import zone_name
from softgauge_trainer.workbench.jobs import JobOutcome


def train(progress: Progress, recipe: Recipe) -> JobOutcome:
    from softgauge_trainer.jobs.fleet import produce
    from softgauge_trainer.jobs.products import check_products

    output = check_products(recipe.output, recipe.data)
    progress("Reading the data", 0)
    products = produce(recipe, read_history(recipe.data, recipe.period), progress)
    products.write(check_products(output, recipe.data))
    return JobOutcome(products.summary, sensor=output)


def retrain(progress: Progress, sensor: Path, record: Source, output: Path) -> JobOutcome:
    from softgauge_trainer import api

    progress("Training", 0)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        new = api.load(sensor).retrain([record])
    new.save(output)
    told = [str(note.message) for note in notes if note.category is UserWarning]
    return JobOutcome(
        "\n".join([new.spec.verdict.headline, *told]), sensor=output, failed=new.spec.verdict.failed
    )


def compare(
    progress: Progress, sensors: dict[str, Path], data: Sequence[Source], start: str | None, page: Path
) -> JobOutcome:
    from softgauge_trainer import api

    progress("Running each version on the data", 0)
    comparison = api.compare({name: api.load(path) for name, path in sensors.items()}, data, start=start)
    comparison.save(page)
    return JobOutcome(str(comparison), page)


def what_if(
    progress: Progress,
    sensor: Path,
    data: Sequence[Source],
    zone: str | None,
    at: str,
    tag: str,
    change: float | None,
    aim: float | None,
) -> JobOutcome:
    from softgauge_trainer import api

    progress("Running the sensor up to that time", 0)
    answer = api.load(sensor).whatif(data, at, tag, change, aim)
    if zone and (own := plant_zone([source.timezone for source in data])):
        answer = replace(answer, at=f"{write_instant(read_instant(answer.at, own), zone)} {zone_name(zone)}")
    return JobOutcome(str(answer))


def loop(
    progress: Progress, sensor: Path, data: Sequence[Source], options: dict[str, Any], page: Path
) -> JobOutcome:
    from softgauge_trainer import api

    progress("Reading the data", 0)
    study = api.load(sensor).loop(data, progress=progress, **options)
    study.save(page)
    return JobOutcome(str(study), page)
