"""The reference pages against the code that they describe."""

import pytest

from softgauge_edge.engine.quality import BAD, REASONS, UNCERTAIN
from softgauge_edge.sensor.spec import Sensor
from tests.docs.manual import CHECKOUT, blocks, first_cells, page
from tests.report.boiler import readings


def section(name, heading):
    return (
        page(name).partition(f"\n{heading}")[2].partition(f"\n{heading.split()[0]} ")[0].partition("\n## ")[0]
    )


def test_every_reason_has_a_remedy_in_order_of_gravity():
    for heading, quality in [("### Bad", BAD), ("### Uncertain", UNCERTAIN)]:
        codes = [code for code, reason in reversed(REASONS.items()) if reason.quality == quality]
        assert first_cells(section("troubleshooting.md", heading)) == codes


def test_the_errors_quoted_are_real():
    source = "".join(path.read_text(encoding="utf-8") for path in CHECKOUT.glob("*/softgauge_*/**/*.py"))
    quoted = first_cells(section("troubleshooting.md", "## Errors"))
    assert quoted and [text for text in quoted if text not in source] == []


def test_every_key_of_a_sensors_description_is_listed():
    listed = first_cells(section("sensor-file.md", "## The description"))
    assert sorted(listed) == sorted(Sensor.__struct_fields__)


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readings(1500).write_csv("january.csv")
    readings(500, "2026-02-01", seed=1).write_csv("february.csv")
    names = {}
    for block in [*blocks("python.md", "python"), *blocks("sensor-file.md", "python")]:
        exec(block, names)
    assert len(names["estimates"]) == 500
    assert names["report"].verdict.outcome in ("pass", "caution")
    assert names["description"]["target"] == "NOx"
    self_test = names["description"]["self_test"]
    assert names["values"] == pytest.approx(self_test["values"], abs=self_test["tolerance"])
