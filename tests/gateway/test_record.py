"""`export` and `explain` beside a running gateway."""

import json

import polars as pl
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pytest import approx

import softgauge_trainer
from softgauge_edge.cli import main
from softgauge_edge.sensor.spec import Feature


def test_the_record_gives_back_what_was_read_and_published(server, tags, gateway, scada, sensor, tmp_path):
    def command(name, *options):
        result = CliRunner().invoke(main, [name, str(running.path), "s", *map(str, options)])
        assert result.exit_code == 0, result.output
        return result.output

    model = sensor({"a": 2, Feature(input="b", tau=2): 1})
    with gateway(server.port, {"s": model}, tags.add(a=1.5, b=1 / 3, spare=7)) as running:
        running.config["record"] = {"tags": ["spare"]}
        scada.expect("s", quality="good")
        assert running.reload()
        tags.set(a=2.5)
        jump = scada.expect("s", value=approx(5 + 1 / 3))
        tags.set("BadSensorFailure", b=0)
        scada.expect("s", quality="bad")
        tags.set(b=4)
        scada.expect("s", value=approx(9))
        sent = pl.DataFrame(scada.estimates("s"), infer_schema_length=None)
        command("export", "-o", tmp_path / "history.csv")
        running.kill()
    command("export", "-o", tmp_path / "sent.csv", "--estimates")

    history, kept = pl.read_csv(tmp_path / "history.csv"), pl.read_csv(tmp_path / "sent.csv")
    assert history.columns == ["time", "a", "b", "spare"]
    assert history.row(-1)[1:] == (2.5, 4, 7)
    predicted = softgauge_trainer.load(model).predict(tmp_path / "history.csv")
    predicted = predicted.with_columns(pl.col("time").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))
    for other in (kept, predicted):
        both = sent.join(other, on="time")
        assert len(both) == len(sent)
        assert_allclose(both["value"], both["value_right"], rtol=1e-9)
        assert both["quality"].equals(both["quality_right"])
    first = kept.filter(pl.col("value") > 5)["time"][0]
    assert first <= jump["time"]
    parts = json.loads(command("explain", "--at", first, "--json"))["parts"]
    assert parts == approx({"a": 2, "b": 0, "correction": 0})
