"""The configuration as a command changes it: whole, checked, and never over a hand edit made meanwhile."""

import hashlib
import os
import re
import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from softgauge_edge.config import Config, SensorSettings, load_config
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.files import replacing
from softgauge_edge.sensor.file import SensorFile, open_sensor
from softgauge_edge.service.deployment import SensorFiles
from softgauge_edge.tomlfile import convert_file

MODELS = "models"
"""The folder beside the configuration that holds the copies of sensor files."""


def copy_name(sensor: str, model: str) -> str:
    """From the configuration's folder. It holds the model's id, so no copy replaces a different one."""
    stem = re.sub(r"[^\w-]+", "-", sensor)[:40].strip("-")
    return f"{MODELS}/{stem}-{model}.onnx"


class Configuration:
    """As it was when it was read."""

    def __init__(self, path: Path) -> None:
        self.path, self.config = path, load_config(path)
        self.text = path.read_bytes().decode()
        if re.search("\r(?!\n)", self.text):
            raise InputError(f"{path} has lines that end in a bare CR. Save it with LF or CRLF.")

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def sensor(self, name: str) -> SensorSettings:
        sensors = {sensor.name: sensor for sensor in self.config.sensors}
        if name not in sensors:
            raise InputError(f"{self.path} has no sensor {name!r}.{suggest(name, sensors)}")
        return sensors[name]

    def keep_copy(self, sensor: str, data: bytes, origin: str) -> tuple[str, SensorFile]:
        """Returns its `copy_name` too."""
        file = open_sensor(data, origin)
        copy = self.path.parent / copy_name(sensor, file.id)
        try:
            copy.parent.mkdir(exist_ok=True)
            _own_as(copy.parent, self.path.parent)
        except OSError as error:
            raise InputError(f"Cannot make {copy.parent}: {error.strerror}.") from error
        with replacing(copy) as partial:
            partial.write_bytes(data)
            _own_as(partial, self.path)
        return copy_name(sensor, file.id), file

    def replace(self, text: str, take_up: Callable[[], str]) -> None:
        """`take_up` has the gateway load the file, and returns why it refused. The old text is then back."""
        self._check(text)
        self._write(self.text, text)
        if refusal := take_up():
            self._write(text, self.text)
            raise InputError(refusal)

    def _check(self, text: str) -> None:
        """Only the sensors that change must run, so that a gateway can be set up step by step."""
        try:
            config = convert_file(tomllib.loads(text.removeprefix("\ufeff")), Config, self.path)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"The new configuration is not valid TOML: {error}.") from error
        before = {sensor.name: sensor for sensor in self.config.sensors}
        if changed := [sensor.name for sensor in config.sensors if sensor != before.get(sensor.name)]:
            SensorFiles().deploy(config, self.path, changed)

    def _write(self, expected: str, text: str) -> None:
        with replacing(self.path.resolve()) as partial:
            partial.write_bytes(text.encode())
            _own_as(partial, self.path)
            if self.path.read_bytes() != expected.encode():
                raise InputError(f"{self.path} was edited meanwhile, and is left as that edit has it.")


def _own_as(path: Path, model: Path) -> None:
    """So that the service can read it, and the next engineer replace it. Only root can give it away."""
    status = model.stat()
    with suppress(PermissionError):
        shutil.copymode(model, path)
    if os.name == "posix":
        with suppress(PermissionError):
            os.chown(path, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
