"""The progress of jobs, and their cancelling."""

from flask import Blueprint, jsonify, render_template
from flask.typing import ResponseReturnValue

from softgauge_trainer.workbench.pages.answers import asked, bench

pages = Blueprint("jobs", __name__, url_prefix="/jobs")


@pages.get("")
def progress() -> str:
    return render_template("jobs.html", jobs=bench().jobs.about(asked("topic")))


@pages.post("/cancel")
def cancel() -> ResponseReturnValue:
    for job in bench().jobs.under_way():
        if str(job.number) == asked("job"):
            job.cancel()
    return jsonify({})
