"""Training from recipes: one with its progress shown, or many at once on local cores or a Dask cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
            output = check_output(recipe.output).resolve()
            if (writer := writers.setdefault(output, path)) == path:
                recipes[path] = recipe
            elif not is_unedited(path):
                raise InputError(f"{writer} writes {recipe.output} too. Give each its own `output`.")
        except InputError as error:
            yield Finished(path, str(error), failed=True)
    for path, result in _on_cluster(recipes, cluster) if cluster else _on_cores(recipes, jobs):
        try:
            if isinstance(result, str):
                raise InputError(result)
            yield Finished(path, result.describe(result.write(check_output(recipes[path].output))))
        except InputError as error:
            yield Finished(path, str(error), failed=True)


def _attempt(path: Path, recipe: Recipe, history: History | None = None) -> tuple[Path, Products | str]:
    try:
        return path, produce(recipe, history)
    except InputError as error:
        return path, str(error)
    except Exception as error:
        return path, f"{type(error).__name__}: {error}"


def _on_cores(recipes: dict[Path, Recipe], jobs: int | None) -> Iterator[tuple[Path, Products | str]]:
    import joblib

    workers = max(min(jobs or joblib.cpu_count(), len(recipes)), 1)
    yield from joblib.Parallel(workers, return_as="generator_unordered")(
        joblib.delayed(_attempt)(path, recipe) for path, recipe in recipes.items()
    )


def _on_cluster(recipes: dict[Path, Recipe], address: str) -> Iterator[tuple[Path, Products | str]]:
    """The data is read here and the files are written here, so workers need no shared folder."""
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            raise InputError(
                f"The Dask scheduler at {address} has no workers. Start some with `dask worker`."
            )
        histories, futures = {}, {}
        for path, recipe in recipes.items():
            try:
                if (key := (recipe.data, recipe.period)) not in histories:
                    histories[key] = client.scatter(read_history(*key), hash=False)
                futures[path] = client.submit(_attempt, path, recipe, histories[key], pure=False)
            except InputError as error:
                yield path, str(error)
        for path, future in futures.items():
            try:
                yield future.result()
            except Exception as error:
                yield path, f"The cluster could not run it. {type(error).__name__}: {error}"
