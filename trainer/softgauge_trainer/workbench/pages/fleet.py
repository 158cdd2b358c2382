"""The Fleet page: every sensor of every gateway, and training again those that have aged."""

from datetime import date
from functools import partial

import msgspec
from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from softgauge_edge.errors import InputError
from softgauge_trainer.history import Source
from softgauge_trainer.recipes.file import file_name
from softgauge_trainer.workbench import tasks
from softgauge_trainer.workbench.bench import Bench
from softgauge_trainer.workbench.exports import RECORDS
from softgauge_trainer.workbench.gateways import RemoteGateway
from softgauge_trainer.workbench.jobs import Job, JobOutcome
from softgauge_trainer.workbench.pages.answers import bench, go
from softgauge_trainer.workbench.recipes import PRODUCTS
from softgauge_trainer.workbench.survey import survey

pages = Blueprint("fleet", __name__, url_prefix="/fleet")


@pages.get("")
def fleet() -> str:
    return render_template("fleet.html", addresses=bench().gateways.addresses())


@pages.get("/rows")
def rows() -> str:
    """Of one gateway, so that one that is away holds up no other."""
    return render_template("fleet_rows.html", seen=survey(bench().gateways.named(request.args["gateway"])))


@pages.post("/retrain")
def retrain() -> ResponseReturnValue:
    ticked = [msgspec.json.decode(text, type=tuple[str, str]) for text in request.form.getlist("sensor")]
    if not ticked:
        raise InputError("Tick the sensors to train again.")
    for gateway, sensor in ticked:
        work = partial(
            _retrain, bench(), bench().gateways.named(gateway), sensor, "all_mappings" in request.form
        )
        bench().jobs.start(f"A new version of {sensor} of {gateway}", "fleet", work)
    return go("fleet.fleet")


def _retrain(bench: Bench, gateway: RemoteGateway, sensor: str, all_mappings: bool, job: Job) -> JobOutcome:
    job.step = "Fetching its record"
    stem = file_name(f"{gateway.name} {sensor}")[:80] + f"-{date.today():%Y%m%d}"
    bench.folder.inside(RECORDS).mkdir(exist_ok=True)
    record = bench.folder.unused(f"{RECORDS}/{stem}.csv", [".onnx"])
    remark = gateway.fetch("workbench record", sensor, record, all_mappings=all_mappings)
    gateway.fetch("workbench model", sensor, record.with_suffix(".onnx"))
    output = bench.folder.unused(f"{stem}.onnx", PRODUCTS)
    outcome = job.apart(
        tasks.retrain, record.with_suffix(".onnx"), Source(record, timezone=bench.zone), output
    )
    return outcome._replace(text=f"{outcome.text}\n{remark}".strip(), replaces=(gateway.name, sensor))
