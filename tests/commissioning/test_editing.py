"""Edits of the configuration's text."""

import tomllib

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from softgauge_edge.commissioning.editing import with_file

BY_HAND = """\ufeff# model = "in a comment.onnx"
state_dir = 'model = "in a string"'

[[sensors]]
name = "a"
model = "same.onnx"

  [[sensors]]  # Side B
  "model"='same.onnx'   # signed off in May
  # candidate = "old.onnx"
  name = "b"
  [sensors.tags]
  model = "ns=2;s=a tag of that name"
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_sensors_own_line_changes(newline):
    text = BY_HAND.replace("\n", newline)
    tried = with_file(text, "b", "candidate", "new.onnx")
    assert tried == text.replace("May", f'May{newline}  candidate = "new.onnx"')
    promoted = with_file(with_file(tried, "b", "model", "new.onnx"), "b", "candidate", None)
    assert promoted == text.replace("'same.onnx'", '"new.onnx"')


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=90), min_size=1, max_size=4, unique=True), st.text(), st.booleans())
def test_any_name_and_path_survive_in_any_form_of_table(names, path, last):
    tables = [{"name": name, "model": "m.onnx"} for name in names]
    text, own = tomli_w.dumps({"sensors": tables}), tables[-last]
    tried = with_file(text, own["name"], "candidate", path)
    own["candidate"] = path
    assert tomllib.loads(tried) == {"sensors": tables}
    assert with_file(tried, own["name"], "candidate", None) == text
