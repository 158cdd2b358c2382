"""Training from recipes: one with its progress shown, or many at once on local cores or a Dask cluster."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from softgauge_edge.errors import InputError
from softgauge_trainer.history import History, read_history
from softgauge_trainer.jobs.making import train_tailored
from softgauge_trainer.jobs.products import Products, check_products
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.recipes.file import is_unedited, read_recipes
from softgauge_trainer.recipes.recipe import Recipe

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Finished:
    recipe: str
    text: str
    """The summary, or why it failed."""
    failed: bool = False


class _Lost(str):
    """Why a recipe's worker gave no answer. Another recipe may be to blame, by using up the memory."""


_Results = Iterator[tuple[str, Products | str]]


def produce(recipe: Recipe, history: History | None = None, progress: Progress = quiet) -> Products:
    return Products.of(train_tailored(history or read_history(recipe.data, recipe.period), recipe, progress))


def train_fleet(
    paths: Sequence[Path], jobs: int | None, cluster: str | None, force: bool = False
) -> Iterator[Finished]:
    """Each recipe's end, as it comes. One that fails does not stop the rest."""
    recipes: dict[str, Recipe] = {}
    writers: dict[Path, str] = {}
    # An engineer's recipe goes before the record of choices that an earlier run wrote for the same sensor.
    for path in sorted(dict.fromkeys(paths), key=lambda path: path.is_file() and is_unedited(path)):
        try:
            own = read_recipes(path)
        except InputError as error:
            yield Finished(str(path), str(error), failed=True)
            continue
        for name, recipe in own.items():
            try:
                output = check_products(recipe.output, recipe.data, force).resolve()
                if (writer := writers.setdefault(output, name)) == name:
                    recipes[name] = recipe
                elif not is_unedited(path):
                    raise InputError(f"{writer} writes {recipe.output} too. Give each its own `output`.")
            except InputError as error:
                yield Finished(name, str(error), failed=True)
    run = partial(_on_cluster, address=cluster) if cluster else partial(_on_cores, jobs=jobs)
    for name, result in _retrying_alone(run, recipes):
        try:
            if isinstance(result, str):
                raise InputError(result)
            output = check_products(recipes[name].output, recipes[name].data, force)
            yield Finished(name, result.describe(result.write(output)))
        except InputError as error:
            yield Finished(name, str(error), failed=True)


def _retrying_alone(run: Callable[[dict[str, Recipe]], _Results], recipes: dict[str, Recipe]) -> _Results:
    lost = []
    for name, result in run(recipes):
        if isinstance(result, _Lost):
            lost.append(name)
        else:
            yield name, result
    for name in lost:
        yield from run({name: recipes[name]})


def _why(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _attempt(name: str, recipe: Recipe, history: History | None = None) -> tuple[str, Products | str]:
    try:
        return name, produce(recipe, history)
    except Exception as error:
        return name, _why(error)


def _end_with(parent: int) -> None:
    """In a worker, which would otherwise go on training for a command that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def _on_cores(recipes: dict[str, Recipe], jobs: int | None) -> _Results:
    import joblib

    # Given one job, joblib would work in this process, and a crash would end it. It gets two, and waits.
    workers = min(jobs or joblib.cpu_count(), len(recipes))
    pool = joblib.Parallel(
        max(workers, 2),
        return_as="generator_unordered",
        batch_size=1,
        initializer=_end_with,
        initargs=(os.getpid(),),
    )
    left = dict.fromkeys(recipes)
    for batch in [list(recipes)] if workers > 1 else [[name] for name in recipes]:
        try:
            for name, result in pool(joblib.delayed(_attempt)(name, recipes[name]) for name in batch):
                del left[name]
                yield name, result
        except BrokenExecutor:
            continue
    for name in left:
        yield name, _Lost("Its process was killed, perhaps for want of memory.")


def _on_cluster(recipes: dict[str, Recipe], address: str) -> _Results:
    """The data is read here and the files are written here, so workers need no shared folder."""
    from distributed import Client, as_completed

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The Dask scheduler at {address} has no workers. Start some with `dask worker`."
            ) from error
        histories, names = {}, {}
        for name, recipe in recipes.items():
            try:
                if (key := repr((recipe.data, recipe.period))) not in histories:
                    histories[key] = client.scatter(read_history(recipe.data, recipe.period), hash=False)
                names[client.submit(_attempt, name, recipe, histories[key], pure=False)] = name
            except Exception as error:
                yield name, _why(error)
        for future in as_completed(names):
            try:
                yield future.result()
            except Exception as error:
                yield names[future], _Lost(f"The cluster could not run it. {_why(error)}")
