"""Telling the user how far a long run has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 5

Progress = Callable[[str, float], None]
"""Takes the step in hand, and the share of that step which is done."""


def quiet(step: str, share: float) -> None:
    pass


@contextmanager
def shown() -> Iterator[Progress]:
    """A bar on a terminal. Elsewhere, such as in a log, a line on standard error for each step."""
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    columns = (rich.progress.TextColumn("{task.description}", markup=False), rich.progress.BarColumn())
    with rich.progress.Progress(
        *columns,
        rich.progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task, started = bar.add_task("Reading", total=1), time.monotonic()

        def show(step: str, share: float) -> None:
            if (
                bar.disable
                and step != bar.tasks[0].description
                and time.monotonic() - started > QUIET_SECONDS
            ):
                console.out(f"{step}...", highlight=False)
            bar.update(task, description=step, completed=min(share, 0.999))

        yield show
