"""Which model a sensor ran before its present one, as the audit log tells, and where that file is."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from softgauge_edge.commissioning.audited import lines_about
from softgauge_edge.commissioning.configuration import MODELS, Configuration, id_of
from softgauge_edge.commissioning.displaced import Mappings
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import load_sensor


class Earlier(NamedTuple):
    id: str
    file: Path
    until: str
    """When it was replaced. Empty if the gateway has not yet taken up its successor."""


class Rollback(msgspec.Struct, frozen=True):
    told: str
    model: str
    tags: Mappings
    """Those that the model had, where they are now otherwise."""


def earlier_model(present: Configuration, name: str) -> Earlier:
    """However it was replaced: by `promote`, by an edit, or by a file copied over it."""
    settings, state_dir = present.sensor(name), present.config.state_dir
    running = id_of(settings.model)
    for line in lines_about(state_dir, name):
        if line.event not in ("added", "model"):
            continue
        model, until = (line.previous, line.time) if line.model == running else (line.model, "")
        if not model:
            break
        folders = [present.path.parent, present.path.parent / MODELS, settings.model.parent]
        kept = [path for folder in folders for path in sorted(folder.glob("*.onnx"))]
        for path in [*kept, state_dir / "models" / f"{model}.onnx"]:
            if id_of(path) == model:
                return Earlier(model, path, until)
        raise InputError(
            f"Before this, {name} ran model {model}, and no copy of it is left. Try its file anew."
        )
    raise InputError(f"{name} has run no other model on this gateway, so there is none to go back to.")


def rollback_to(present: Configuration, name: str, earlier: Earlier) -> Rollback:
    file, until = load_sensor(earlier.file), f", which it ran until {earlier.until}" if earlier.until else ""
    told = f"{name} goes back to the model {earlier.id}{until}. {file.spec.verdict.headline}"
    return Rollback(told, earlier.id, present.displaced(name, file))
