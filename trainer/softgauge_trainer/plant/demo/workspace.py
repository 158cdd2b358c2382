"""The files that the demo makes and leaves behind: history, recipes and the gateway's configuration."""

import itertools
import re
import shutil
from collections.abc import Mapping, Sequence
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import tomli_w

from softgauge_edge.commissioning.configuration import MODELS
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.sinks.modbus.settings import BLOCK
from softgauge_trainer.plant.server import node_of

TOPIC_PREFIX = "softgauge/demo"
FIRST_REGISTER = 100


class Servers(NamedTuple):
    """Where the gateway listens."""

    status: str
    opcua: str
    modbus: str


def choose_folder(wanted: Path | None) -> Path:
    """One that holds nothing yet, since an earlier demo's recipes may have been edited."""
    if wanted is None:
        names = itertools.chain(["softgauge-demo"], (f"softgauge-demo-{n}" for n in itertools.count(2)))
        return next(Path(name) for name in names if not Path(name).exists())
    if wanted.exists() and (not wanted.is_dir() or any(wanted.iterdir())):
        raise InputError(f"{wanted} is not an empty folder. Name a new one with --folder.")
    return wanted


def write_recipes(folder: Path) -> list[Path]:
    paths = []
    for recipe in sorted((resources.files(__package__) / "recipes").iterdir(), key=str):
        text = recipe.read_text(encoding="utf-8")
        if not (find_spec("torch") and find_spec("onnxscript")):
            text = re.sub(r'model = \{ kind = "lstm".*', 'model = { kind = "kelm", rows = 1000 }', text)
        paths.append(folder / recipe.name)
        paths[-1].write_text(text, encoding="utf-8")
    return paths


def write_configuration(
    folder: Path,
    recipes: Sequence[Path],
    sensors: Mapping[str, Sensor],
    endpoint: str,
    broker: str,
    servers: Servers,
) -> Path:
    tags = sorted(
        {tag.name for spec in sensors.values() for tag in (*spec.tags, *spec.witnesses, *spec.reference_tags)}
    )
    configuration = {
        "state_dir": "state",
        "opcua": {"endpoint": endpoint, "security": "none"},
        "mqtt": {"url": broker, "topic_prefix": TOPIC_PREFIX, "version": "3.1.1"},
        "opcua_server": {"listen": servers.opcua, "security": "none"},
        "modbus": {"listen": servers.modbus},
        "status": {"listen": servers.status},
        "tags": {tag: node_of(tag) for tag in tags},
    }
    heading = (
        "# The demo's gateway. In a plant, leave out `security` and `version`, and use an mqtts:// broker:\n"
        "# the demo's servers use no certificates, and its broker does not speak MQTT 5.\n"
    )
    # Copies, so that a sensor that is trained again reaches the gateway only through a trial.
    (folder / MODELS).mkdir(exist_ok=True)
    for name in sensors:
        shutil.copyfile(folder / f"{name}.onnx", folder / MODELS / f"{name}.onnx")
    tables = "".join(
        f'\n[[sensors]]\nname = "{name}"\nmodel = "{MODELS}/{name}.onnx"\nregister = {register}\n'
        for name, register in _registers(recipes).items()
        if name in sensors
    )
    path = folder / "gateway.toml"
    path.write_text(heading + tomli_w.dumps(configuration) + tables, encoding="utf-8")
    return path


def write_site(folder: Path) -> None:
    """What the workbench would otherwise ask for."""
    site = {"timezone": "UTC", "gateways": [{"name": "Simulated unit", "config": "gateway.toml"}]}
    (folder / "workbench.toml").write_text(tomli_w.dumps(site), encoding="utf-8")


def describe_outputs(recipes: Sequence[Path], broker: str, servers: Servers) -> str:
    registers = ", ".join(f"{name} {register}" for name, register in _registers(recipes).items())
    return (
        f"   MQTT    {broker}, on {TOPIC_PREFIX}/value/<sensor>\n"
        f"   OPC UA  opc.tcp://{servers.opcua}, as nsu=urn:softgauge;s=<sensor>.Value\n"
        f"   Modbus  tcp://{servers.modbus}, from the registers {registers}"
    )


def _registers(recipes: Sequence[Path]) -> dict[str, int]:
    return {recipe.stem: FIRST_REGISTER + BLOCK * place for place, recipe in enumerate(recipes)}
