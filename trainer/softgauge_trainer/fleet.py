"""Training from recipes: one with its progress shown, or many at once on local cores or a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from softgauge_edge.errors import InputError
from softgauge_trainer.history import History, read_history
from softgauge_trainer.products import Products, check_output
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.recipe import Recipe
from softgauge_trainer.recipe_file import is_unedited, read_recipe

CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Finished:
    recipe: Path
    text: str
    """The summary, or why it failed."""
    failed: bool = False


class _Lost(str):
    """Why a recipe's worker gave no answer. Another recipe may be to blame, by using up the memory."""


_Results = Iterator[tuple[Path, Products | str]]


def produce(recipe: Recipe, history: History | None = None, progress: Progress = quiet) -> Products:
    from softgauge_trainer.training.pipeline import train_sensor

    return Products.of(train_sensor(history or read_history(recipe.data, recipe.period), recipe, progress))


def train_fleet(paths: Sequence[Path], jobs: int | None, cluster: str | None) -> Iterator[Finished]:
    """Each recipe's end, as it comes. One that fails does not stop the rest."""
    recipes: dict[Path, Recipe] = {}
    writers: dict[Path, Path] = {}
    # An engineer's recipe goes before the record of choices that an earlier run wrote for the same sensor.
    for path in sorted(dict.fromkeys(paths), key=lambda path: path.is_file() and is_unedited(path)):
        try:
            recipe = read_recipe(path)
            output = check_output(recipe.output, recipe.data).resolve()
            if (writer := writers.setdefault(output, path)) == path:
                recipes[path] = recipe
            elif not is_unedited(path):
                raise InputError(f"{writer} writes {recipe.output} too. Give each its own `output`.")
        except InputError as error:
            yield Finished(path, str(error), failed=True)
    run = partial(_on_cluster, address=cluster) if cluster else partial(_on_cores, jobs=jobs)
    for path, result in _retrying_alone(run, recipes):
        try:
            if isinstance(result, str):
                raise InputError(result)
            output = check_output(recipes[path].output, recipes[path].data)
            yield Finished(path, result.describe(result.write(output)))
        except InputError as error:
            yield Finished(path, str(error), failed=True)


def _retrying_alone(run: Callable[[dict[Path, Recipe]], _Results], recipes: dict[Path, Recipe]) -> _Results:
    lost = []
    for path, result in run(recipes):
        if isinstance(result, _Lost):
            lost.append(path)
        else:
            yield path, result
    for path in lost:
        yield from run({path: recipes[path]})


def _why(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _attempt(path: Path, recipe: Recipe, history: History | None = None) -> tuple[Path, Products | str]:
    try:
        return path, produce(recipe, history)
    except Exception as error:
        return path, _why(error)


def _on_cores(recipes: dict[Path, Recipe], jobs: int | None) -> _Results:
    import joblib

    # Given one job, joblib would work in this process, and a crash would end it. It gets two, and waits.
    workers = min(jobs or joblib.cpu_count(), len(recipes))
    pool = joblib.Parallel(max(workers, 2), return_as="generator_unordered", batch_size=1)
    left = dict.fromkeys(recipes)
    for batch in [list(recipes)] if workers > 1 else [[path] for path in recipes]:
        try:
            for path, result in pool(joblib.delayed(_attempt)(path, recipes[path]) for path in batch):
                del left[path]
                yield path, result
        except BrokenExecutor:
            continue
    for path in left:
        yield path, _Lost("Its process was killed, perhaps for want of memory.")


def _on_cluster(recipes: dict[Path, Recipe], address: str) -> _Results:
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
        histories, paths = {}, {}
        for path, recipe in recipes.items():
            try:
                if (key := (recipe.data, recipe.period)) not in histories:
                    histories[key] = client.scatter(read_history(*key), hash=False)
                paths[client.submit(_attempt, path, recipe, histories[key], pure=False)] = path
            except Exception as error:
                yield path, _why(error)
        for future in as_completed(paths):
            try:
                yield future.result()
            except Exception as error:
                yield paths[future], _Lost(f"The cluster could not run it. {_why(error)}")
