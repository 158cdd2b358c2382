import csv
from datetime import datetime

import numpy as np
import pytest
from asyncua import ua
from asyncua.sync import Client
from click.testing import CliRunner

from softgauge_trainer.cli import main
from softgauge_trainer.history import Source, read_history
from softgauge_trainer.plant.playback import SAMPLE_TIME, unit_rows
from softgauge_trainer.plant.timeline import DAY, HOUR
from softgauge_trainer.plant.unit import simulate_unit
from tests.peers import wait_for
from tests.plant.serving import serving


def test_history_files_read_back_as_simulated(tmp_path):
    result = CliRunner().invoke(main, ["simulate", "--history", str(tmp_path), "--duration", "2d"])
    assert result.exit_code == 0, result.output
    run = simulate_unit(2 * DAY, 30)
    history = read_history([Source(tmp_path / "dcs.csv"), Source(tmp_path / "lab.xlsx")])
    np.testing.assert_array_equal(history.samples("Outlet NOx"), (run.times, run.readings["Outlet NOx"]))
    np.testing.assert_array_equal(history.samples("Fly ash carbon"), (run.lab.times, run.lab.values))
    assert (history.unit("Outlet NOx"), history.unit("Fly ash carbon")) == ("mg/m³", "%")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--history", ".", "--duration", "1h"], "already there"),
        (["lab.xlsx", "--log", "lab.xlsx"], "would overwrite"),
        (["lab.xlsx", "--open-loop"], "served as it is"),
        (["--shutdown", "5h", "2h"], "before it ends"),
        (["--period", "0s"], "at least 10ms"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_lost(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lab.xlsx").write_text("real results")
    result = CliRunner().invoke(main, ["simulate", *arguments])
    assert result.exit_code == 2
    assert message in result.output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["real results"]


def test_a_lab_result_is_served_two_hours_after_its_sample_time():
    run = simulate_unit(11 * HOUR, 60)
    [(minute, row)] = [(n, row) for n, row in enumerate(unit_rows(run, 0, now=0)) if SAMPLE_TIME in row]
    assert (minute, row[SAMPLE_TIME].timestamp()) == (600, 8 * HOUR)
    assert row["Fly ash carbon"] == run.lab.values[0]


def test_a_file_is_served_row_by_row_mid_period_and_logged(tmp_path):
    data, log = tmp_path / "rows.csv", tmp_path / "served.csv"
    data.write_text("Load,氨\n1,10\n2,Bad Input\n3,30\n4,40\n", encoding="utf-8")
    seen = []

    class Handler:
        def datachange_notification(self, node, value, change):
            seen.append((value, change.monitored_item.Value.StatusCode.is_good()))

    with serving(data, "--period", "400ms", "--log", log, "--wait", "--loop") as (process, endpoint):
        with Client(endpoint) as client:
            node = client.get_node(ua.NodeId("氨", client.get_namespace_index("urn:softgauge")))
            with pytest.raises(ua.UaStatusCodeError):
                node.write_value(0.0)
            client.create_subscription(50, Handler()).subscribe_data_change(node, queuesize=10)
            wait_for(lambda: seen.count((10, True)) >= 2)
        process.terminate()
        assert process.wait(60) == 0

    first = seen.index((10, True))
    assert seen[first : first + 4] == [(10, True), (None, False), (30, True), (40, True)]
    rows = list(csv.DictReader(log.read_text(encoding="utf-8").splitlines()))
    assert {(row["Load"], row["氨"]) for row in rows} - {("", "")} == {
        ("1.0", "10.0"),
        ("2.0", "Bad Input"),
        ("3.0", "30.0"),
        ("4.0", "40.0"),
    }
    assert {round(datetime.fromisoformat(row["time"]).timestamp() * 1000) % 400 for row in rows} == {200}
