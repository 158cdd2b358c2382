"""A copy of each model that the journal names, under its id."""

import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from softgauge_edge.disk.statedir import write_private
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import MAX_BYTES, file_id

log = logging.getLogger(__name__)


def model_path(state_dir: Path, model: str) -> Path:
    return state_dir / "models" / f"{model}.onnx"


def keep_model(state_dir: Path, model: str, source: Path) -> bool:
    """Copies `source` if it is that model, unless a sound copy is there. True if one now is."""
    kept = model_path(state_dir, model)
    if _content(kept, model) is not None:
        return True
    if (data := _content(source, model)) is None:
        return False
    try:
        write_private(kept, data)
    except InputError as error:
        log.warning("No copy of model %s is kept. %s", model, error)
        return False
    return True


def drop_models(state_dir: Path, named: Collection[str]) -> None:
    with suppress(OSError):
        for path in (state_dir / "models").glob("*.onnx"):
            if path.stem not in named:
                path.unlink()


def _content(path: Path, model: str) -> bytes | None:
    with suppress(OSError):
        if path.stat().st_size <= MAX_BYTES and file_id(data := path.read_bytes()) == model:
            return data
    return None
