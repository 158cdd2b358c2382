"""The configuration as a command changes it: whole, checked, and never over a hand edit made meanwhile."""

import hashlib
import os
import re
import shutil
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from softgauge_edge.commissioning.audited import earlier_names
from softgauge_edge.commissioning.displaced import Mappings, Setup, displaced, notes_after
from softgauge_edge.commissioning.inventory import ListedModel, mappings
from softgauge_edge.config import Config, SensorSettings, load_config
from softgauge_edge.disk.files import replacing
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.sensor.file import MAX_BYTES, SensorFile, file_id, open_sensor
from softgauge_edge.service.deployment import SensorFiles
from softgauge_edge.settings.tomlfile import convert_file

MODELS = "models"
"""The folder beside the configuration that holds the copies of sensor files."""


def copy_name(sensor: str, model: str) -> str:
    """From the configuration's folder. It holds the model's id, so no copy replaces a different one."""
    stem = re.sub(r"[^\w-]+", "-", sensor)[:40].strip("-")
    return f"{MODELS}/{stem}-{model}.onnx"


def id_of(path: Path) -> str:
    """Empty for a file that cannot be a sensor's."""
    with suppress(OSError):
        if path.stat().st_size <= MAX_BYTES:
            return file_id(path.read_bytes())
    return ""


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
        self._keep(self.path.parent / copy_name(sensor, file.id), data)
        return copy_name(sensor, file.id), file

    def tags(self, sensor: str) -> Mappings:
        return _tags(self.config, self.sensor(sensor))

    def displaced(self, sensor: str, file: SensorFile) -> Mappings:
        """The mappings that this model is to get back."""
        model = ListedModel.of(file)
        read = {tag.name for tag in (*model.needed, *model.optional)}
        noted = displaced(self._note(sensor, file.id), self.tags(sensor))
        return {tag: own for tag, own in noted.items() if tag in read}

    def _note(self, sensor: str, model: str) -> Path:
        """It keeps the name that the sensor had when the note was first written."""

        def under(name: str) -> Path:
            return (self.path.parent / copy_name(name, model)).with_suffix(".tags.json")

        own = under(sensor)
        if own.exists() or not any(own.parent.glob(f"*-{model}.tags.json")):
            return own
        earlier = map(under, earlier_names(self.config.state_dir, sensor))
        return next((note for note in earlier if note.exists()), own)

    def _notes_after(self, config: Config) -> dict[Path, Mappings]:
        def setup(whole: Config, sensor: SensorSettings) -> Setup:
            return Setup(self._note(sensor.name, id_of(sensor.model)), sensor.candidate, _tags(whole, sensor))

        before, notes = {sensor.name: sensor for sensor in self.config.sensors}, {}
        for sensor in config.sensors:
            if (old := before.get(sensor.name)) and (old, self.config.tags) != (sensor, config.tags):
                notes.update(notes_after(setup(self.config, old), setup(config, sensor)))
        return notes

    def _keep(self, copy: Path, data: bytes) -> None:
        try:
            copy.parent.mkdir(exist_ok=True)
            _own_as(copy.parent, self.path.parent)
        except OSError as error:
            raise InputError(f"Cannot make {copy.parent}: {error.strerror}.") from error
        with replacing(copy) as partial:
            partial.write_bytes(data)
            _own_as(partial, self.path)

    def replace(self, text: str, take_up: Callable[[], str]) -> None:
        """`take_up` has the gateway load the file, and returns why it refused. The old text is then back."""
        notes = self._notes_after(self._checked(text))
        self._write(self.text, text)
        if refusal := take_up():
            self._write(text, self.text)
            raise InputError(refusal)
        for note, tags in notes.items():
            if tags:
                self._keep(note, msgspec.json.encode(tags))
            else:
                note.unlink(missing_ok=True)

    def _checked(self, text: str) -> Config:
        """Only the sensors that change must run, so that a gateway can be set up step by step."""
        try:
            config = convert_file(tomllib.loads(text.removeprefix("\ufeff")), Config, self.path)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"The new configuration is not valid TOML: {error}.") from error
        before = {sensor.name: sensor for sensor in self.config.sensors}
        if changed := [sensor.name for sensor in config.sensors if sensor != before.get(sensor.name)]:
            SensorFiles().deploy(config, self.path, changed)
        return config

    def _write(self, expected: str, text: str) -> None:
        with replacing(self.path.resolve()) as partial:
            partial.write_bytes(text.encode())
            _own_as(partial, self.path)
            if self.path.read_bytes() != expected.encode():
                raise InputError(f"{self.path} was edited meanwhile, and is left as that edit has it.")


def _tags(config: Config, sensor: SensorSettings) -> Mappings:
    return mappings(config.tags | sensor.tags)


def _own_as(path: Path, model: Path) -> None:
    """So that the service can read it, and the next engineer replace it. Only root can give it away."""
    status = model.stat()
    with suppress(PermissionError):
        shutil.copymode(model, path)
    if os.name == "posix":
        with suppress(PermissionError):
            os.chown(path, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
