"""What both programs share: commands loaded on demand, durations as options, and plain errors."""

import importlib
import io
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import parse_duration

Command = TypeVar("Command", bound=Callable[..., Any])

EXTRA_OF_MODULE: Mapping[str, str] = {
    **dict.fromkeys(["torch", "onnxscript"], "lstm"),
    **dict.fromkeys(["dask", "distributed"], "cluster"),
    "amqtt": "demo",
    **dict.fromkeys(
        ["charset_normalizer", "fastexcel", "jinja2", "joblib", "onnx", "polars", "rich", "scipy", "sklearn"],
        "train",
    ),
    **dict.fromkeys(["openpyxl", "psutil", "threadpoolctl", "tomli_w", "tomlkit"], "train"),
    **dict.fromkeys(["flask", "paramiko", "waitress"], "train"),
}


class Refusal(click.ClickException):
    exit_code = 2


class Program(click.Group):
    """Command `name` is the attribute `command` of the module `<package>.<name>`."""

    def __init__(self, name: str, package: str, commands: Sequence[str], help: str) -> None:
        super().__init__(name, help=help, context_settings={"help_option_names": ["-h", "--help"]})
        self._package, self._names = package, list(commands)
        click.version_option(package_name="softgauge", prog_name=name)(self)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return self._names

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._names:
            return None
        return importlib.import_module(f"{self._package}.{cmd_name}").command

    def __call__(self, *arguments: Any, **settings: Any) -> Any:
        """Runs as the process itself."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            # The code page of a console or a redirection may lack the characters of a tag's name.
            sys.stdout.reconfigure(errors="backslashreplace")
        _on_signals([signal.SIGTERM], _exit)
        try:
            return super().__call__(*arguments, **settings)
        finally:
            _on_signals([signal.SIGTERM, signal.SIGINT], _go_on_exiting)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise Refusal(str(error)) from error
        except MemoryError as error:
            raise Refusal("Memory ran out. Use fewer tags, a shorter time or a longer period.") from error
        except ModuleNotFoundError as error:
            extra = EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            extra = "demo" if ctx.invoked_subcommand == "demo" else extra
            raise Refusal(
                f"This needs the '{extra}' extra. In the softgauge folder, run: pip install \".[{extra}]\""
            ) from error


def _on_signals(numbers: Sequence[int], handler: Callable[[int, object], None]) -> None:
    for number in numbers if threading.current_thread() is threading.main_thread() else ():
        signal.signal(number, handler)


def _go_on_exiting(number: int, frame: object) -> None:
    """Python is waiting for threads, which an exception would cut short. A second signal ends the wait."""
    signal.signal(number, signal.SIG_DFL)


def _exit(number: int, frame: object) -> None:
    """Unwinds, as Ctrl-C does, so that unfinished files and workers are cleared away."""
    raise SystemExit(128 + number)


force_option = click.option("--force", is_flag=True, help="Replace a file that softgauge did not write.")


def duration_option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option written like `30s`, passed on as seconds."""

    def parse(text: str) -> float:
        try:
            return parse_duration(text)
        except InputError as error:
            raise ValueError(str(error)) from error

    return click.option(*names, type=parse, metavar="DURATION", **settings)
