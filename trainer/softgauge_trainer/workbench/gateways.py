"""A gateway, as its own commands show and change it."""

import io
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, TypeVar, get_args

import msgspec

from softgauge_edge.commissioning.editing import Key, with_file
from softgauge_edge.commissioning.inventory import Inventory, Placed
from softgauge_edge.commissioning.uploads import Revision
from softgauge_edge.config import load_config
from softgauge_edge.disk.files import replacing
from softgauge_edge.errors import InputError
from softgauge_edge.status.snapshot import Snapshot
from softgauge_trainer.workbench.catalogue import same
from softgauge_trainer.workbench.folder import Folder
from softgauge_trainer.workbench.links import CommandLink, LocalLink, SshLink
from softgauge_trainer.workbench.site import GatewayAddress, SiteFile

Shape = TypeVar("Shape")
_InventoryIfChanged: Any = Inventory | None

FRESH, RECENT = 60.0, 5.0
"""Seconds for which a page may show the configuration without asking again, and a form be filled from it."""


class RemoteGateway:
    def __init__(self, address: GatewayAddress, folder: Path, password: str | None = None) -> None:
        self.address, self.name, self._folder = address, address.name, folder
        self._link: CommandLink = SshLink(address, password) if address.host else LocalLink(folder)
        self._inventory: Inventory | None = None
        self._asked, self._asking = 0.0, threading.Lock()

    def say(self, command: str, *words: str, given: bytes = b"", **options: str | bool) -> str:
        """What a command prints. It raises that instead, if the command fails."""
        output = io.BytesIO()
        status, errors = self._run(command, words, options, given, output)
        printed = output.getvalue().decode(errors="replace").strip()
        if status:
            raise InputError(printed or errors)
        return printed

    def ask(
        self, shape: type[Shape], command: str, *words: str, given: bytes = b"", **options: str | bool
    ) -> Shape:
        """What a command prints as JSON, even one that then exits with 1 for what it found."""
        output = io.BytesIO()
        _, errors = self._run(command, words, options, given, output)
        try:
            return msgspec.json.decode(output.getvalue(), type=shape)
        except msgspec.DecodeError as error:
            other = f"{self.name} gave an answer that cannot be read ({error}). Give it this softgauge."
            raise InputError(errors or other) from error

    def fetch(self, command: str, sensor: str, path: Path, **options: bool) -> str:
        """Returns what the command remarked."""
        with replacing(path) as partial, partial.open("wb") as file:
            status, errors = self._run(command, (sensor,), options, b"", file)
            if status:
                raise InputError(errors)
        return errors

    def inventory(self, within: float = FRESH) -> Inventory:
        """One that is no more than so many seconds old. A change made from an old one is refused."""
        with self._asking:
            if self._inventory is None or time.monotonic() - self._asked >= within:
                self._inventory, self._asked = self._described(self._inventory), time.monotonic()
            return self._inventory

    def _described(self, known: Inventory | None) -> Inventory:
        if known is None:
            return self.ask(Inventory, "workbench describe")
        return self.ask(_InventoryIfChanged, "workbench describe", unless=known.stamp) or known

    def sensor(self, name: str, within: float = FRESH) -> Placed:
        for sensor in self.inventory(within).sensors:
            if sensor.name == name:
                return sensor
        raise InputError(f"{self.name} has no sensor {name!r}.")

    def status(self) -> Snapshot:
        return self.ask(Snapshot, "status", json=True)

    def change(self, command: str, *words: str, given: bytes = b"", **options: str | bool) -> str:
        """As `say`, for a command that edits the configuration."""
        try:
            return self.say(command, *words, given=given, **options)
        finally:
            with self._asking:
                self._inventory = None

    def running(self, file: Path) -> list[tuple[str, Key]]:
        """The sensors whose model or candidate is that very file of this computer, and not a copy."""
        if self.address.host or not (path := self._folder / self.address.config).exists():
            return []
        named = ((one, key) for one in load_config(path).sensors for key in get_args(Key))
        return [(one.name, key) for one, key in named if (own := getattr(one, key)) and same(own, file)]

    def give_copy(self, file: Path) -> None:
        """To the sensors that are `running` it, so that the file can be replaced without their knowing."""
        for sensor, key in self.running(file):
            copy, present = (
                self.ask(str, "workbench store", sensor, given=file.read_bytes()),
                self.inventory(0),
            )
            self.configure(with_file(present.text, sensor, key, copy), present.digest, f"copy {sensor}")

    def configure(self, text: str, was: str, note: str, files: dict[str, bytes] | None = None) -> str:
        """`was` is the digest of the text that it replaces."""
        revision = msgspec.json.encode(Revision(text, files or {}))
        return self.change("workbench configure", given=revision, was=was, note=note)

    def _run(
        self,
        command: str,
        words: tuple[str, ...],
        options: Mapping[str, str | bool],
        given: bytes,
        output: IO[bytes],
    ) -> tuple[int, str]:
        """A value is joined to its option, and the words follow `--`, so none is taken for an option."""
        given_options = {f"--{key.replace('_', '-')}": value for key, value in options.items() if value}
        flags = [flag if value is True else f"{flag}={value}" for flag, value in given_options.items()]
        arguments = [*command.split(), *flags, "--", self.address.config, *words]
        if any("\0" in argument for argument in arguments):
            raise InputError("A name cannot hold a NUL character.")
        status, errors = self._link.run(arguments, given, output)
        if "No such command" in errors:
            raise InputError(f"{self.name} runs an older softgauge, which lacks that command. Upgrade it.")
        return status, errors.rpartition("Error: ")[2].strip()


class Gateways:
    """Those of `workbench.toml`. Each keeps its connection for as long as its address stays the same."""

    def __init__(self, folder: Folder, site: SiteFile) -> None:
        self._folder, self._site = folder, site
        self._open: dict[GatewayAddress, RemoteGateway] = {}

    def addresses(self) -> tuple[GatewayAddress, ...]:
        return self._site.read().gateways

    def named(self, name: str) -> RemoteGateway:
        address = self.address(name)
        if address not in self._open:
            self._open[address] = RemoteGateway(address, self._folder.root)
        return self._open[address]

    def running(self, file: Path) -> list[RemoteGateway]:
        local = (self.named(address.name) for address in self.addresses() if not address.host)
        return [gateway for gateway in local if gateway.running(file)]

    def address(self, name: str) -> GatewayAddress:
        for address in self.addresses():
            if address.name == name:
                return address
        raise InputError(f"There is no gateway {name!r}.")

    def connect(self, address: GatewayAddress, password: str | None) -> None:
        """Raises unless its commands answer."""
        gateway = RemoteGateway(address, self._folder.root, password)
        gateway.inventory()
        self._open[address] = gateway
