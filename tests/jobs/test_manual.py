"""The manual's recipes and its reference of keys and options, against the code."""

import re
import tomllib
from pathlib import Path

import msgspec
import pytest

from softgauge_edge.config import load_config
from softgauge_edge.settings.tomlfile import convert
from softgauge_trainer.commands.train import command
from softgauge_trainer.recipes import recipe
from tests.plant.examples import EXAMPLES, example, examples_in

DOCS = Path(__file__).parents[2] / "docs"
PAGE = "".join((DOCS / f"{name}.md").read_text(encoding="utf-8") for name in ("recipes", "data", "methods"))
TABLES = {
    "Top level": recipe.Recipe,
    "Options": recipe.Source,
    "`[[omit]]`": recipe.Omission,
    "`[tags.NAME]`": recipe.TagRules,
    "`filters`": recipe.Filter,
    "`[reference]`": recipe.ReferenceSettings,
    "`[steady]`": recipe.SteadySettings,
    "`[selection]`": recipe.SelectionSettings,
    "`[model]`": recipe.ModelSettings,
    "`[[blend]]`": recipe.Member,
}


def section(heading):
    return PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]


@pytest.mark.parametrize("heading", TABLES)
def test_every_key_is_listed_with_its_real_default(heading):
    documented = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", section(heading), re.MULTILINE))
    defaults = {field.encode_name: field.default for field in msgspec.structs.fields(TABLES[heading])}
    assert set(documented) == set(defaults)
    for key, text in documented.items():
        if text.startswith("`"):
            assert tomllib.loads(f"value = {text.strip('`')}")["value"] == defaults[key], key
        else:
            assert not isinstance(defaults[key], int | float | str), key


def test_every_option_of_train_is_listed():
    options = {name for option in command.params for name in option.opts + option.secondary_opts}
    assert set(re.findall(r"`(--?[a-z-]+)", section("Options of `train`"))) == options - {"files"}


@pytest.mark.parametrize("page", ["recipes.md", "training.md", "control-loops.md"])
def test_the_recipes_shown_are_sound(page):
    shown = re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    tables = [
        {key: value for key, value in tomllib.loads(text).items() if key != "for_each"} for text in shown
    ]
    assert all(convert(table, recipe.Recipe, Path()).target for table in tables) and shown


def test_the_example_gateway_maps_every_jobs_inputs():
    config = load_config(EXAMPLES / "gateway.toml")
    jobs = [example(f"jobs/{name}") for name in examples_in("jobs")]
    assert len(config.sensors) == len(jobs)
    recipes = [convert(job, recipe.Recipe, Path()) for job in jobs]
    read = {tag for one in recipes for name in one.inputs for tag in recipe.sources_of(one, name)}
    assert read <= set(config.tags)
