"""Recipes and gateway configurations as editors and documents leave them."""

import pytest

from softgauge_edge.errors import InputError
from softgauge_trainer.recipes.file import read_recipes


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ('unit =\xa0"MW"', r"'\xa0' there"),
        ("unit = “MW”", "straight quotes"),
        ("[tags.负荷]", "straight quotes"),
        (r'output = "C:\Users\nox.onnx"', "write / for each backslash"),
    ],
)
def test_a_syntax_error_that_is_hard_to_see_is_explained(tmp_path, line, remedy):
    path = tmp_path / "nox.toml"
    path.write_text(f'target = "NOx"\n{line}\n', encoding="utf-8")
    with pytest.raises(InputError, match="line 2") as caught:
        read_recipes(path)
    assert remedy in str(caught.value)


def test_a_value_in_place_of_tables_is_told_the_form_that_is_wanted(tmp_path):
    path = tmp_path / "nox.toml"
    path.write_text('target = "NOx"\ndata = "history.csv"\n')
    with pytest.raises(InputError, match=r"under a line \[\[data\]\]"):
        read_recipes(path)
