import numpy as np
import pytest
from click.testing import CliRunner

from softgauge_trainer.cli import main
from softgauge_trainer.history import Source, pulling, read_history
from tests.history.exports import assert_samples, ns
from tests.peers import free_port
from tests.peers.opcua import OpcuaServer, node

START = ns("2024-03-01") // 10**9
SPAN = ["--start", "2024-03-01", "--end", "2024-03-01T01:15:00Z"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tags = {
        "load": {"value": 0, "history": [[START + second, second] for second in range(4600)]},
        "nox": {
            "value": 0,
            "history": [
                [START, 1],
                [START + 60, 2, "BadSensorFailure"],
                [START + 120, 3, "UncertainLastUsableValue"],
            ],
        },
        "live": 1.0,
        "empty": {"value": 0, "history": [], "endless_page": []},
        "same": {"value": 0, "history": [], "endless_page": [[START, 1], [START + 1, 2]]},
    }
    with OpcuaServer(tmp_path_factory.mktemp("pull"), tags) as server:
        yield server


def pull(folder, endpoint, *options, live="live"):
    (folder / "gateway.toml").write_text(f"""
        state_dir = "state"
        opcua = {{ endpoint = "{endpoint}", security = "none" }}
        mqtt = {{ url = "mqtt://127.0.0.1" }}
        [tags]
        Load = {{ node = "{node("load")}", scale = 2, offset = 1 }}
        NOx = "{node("nox")}"
        Live = "{node(live)}"
        Gone = "{node("gone")}"
    """)
    return CliRunner().invoke(main, ["pull", str(folder / "gateway.toml"), *map(str, options)])


@pytest.mark.parametrize("name", ["history.parquet", "history.csv"])
def test_every_page_arrives_in_a_file_that_reads_back(tmp_path, server, monkeypatch, name):
    monkeypatch.setattr(pulling, "BUFFERED_SAMPLES", 1000)
    result = pull(tmp_path, server.endpoint, *SPAN, "-o", tmp_path / name)
    assert result.exit_code == 0, result.output
    assert all(part in result.stderr for part in ("100%", "Left out Live", "Left out Gone"))
    history = read_history([Source(tmp_path / name)])
    assert_samples(history.samples("Load"), (START + np.arange(4500)) * 10**9, 2 * np.arange(4500) + 1)
    np.testing.assert_array_equal(history.samples("NOx").values, [1, np.nan, np.nan])
    assert not list(tmp_path.glob(".*"))


def test_tags_and_zone_narrow_the_pull(tmp_path, server):
    span = ["--start", "2024-03-01 08:00:10", "--end", "2024-03-01 08:00:20", "--timezone", "Asia/Shanghai"]
    pull(tmp_path, server.endpoint, *span, "--tags", "Load", "-o", tmp_path / "a.parquet")
    history = read_history([Source(tmp_path / "a.parquet")])
    assert (history.tags, history.rows, history.start) == (("Load",), 10, (START + 10) * 10**9)


def test_initial_puts_the_earlier_value_at_the_start(tmp_path, server):
    span = ["--start", "2024-03-01 00:00:30", "--end", "2024-03-01 00:01:30"]
    result = pull(tmp_path, server.endpoint, *span, "--tags", "NOx", "--initial", "-o", tmp_path / "a.csv")
    assert result.exit_code == 0, result.output
    samples = read_history([Source(tmp_path / "a.csv")]).samples("NOx")
    assert_samples(samples, (START + np.array([30, 60])) * 10**9, [1, np.nan])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--start", "2020-01-01", "--end", "2020-01-02"], "gave no history"),
        (["--start", "2020-01-02", "--end", "2020-01-01"], "not after"),
        (["--start", "01/02/2020", "--end", "2021-01-01"], "not a time"),
        ([*SPAN, "--tags", "Laod"], "Did you mean 'Load'"),
    ],
)
def test_a_refused_pull_keeps_the_old_file(tmp_path, server, options, complaint):
    (tmp_path / "a.csv").write_text("old")
    result = pull(tmp_path, server.endpoint, *options, "--force", "-o", tmp_path / "a.csv")
    assert (result.exit_code, (tmp_path / "a.csv").read_text()) == (2, "old")
    assert complaint in result.output


@pytest.mark.parametrize(("tag", "code"), [("empty", 0), ("same", 2)])
def test_a_server_that_keeps_giving_one_page_is_given_up(tmp_path, server, tag, code):
    result = pull(tmp_path, server.endpoint, *SPAN, "--tags", "NOx,Live", "-o", tmp_path / "a.csv", live=tag)
    assert result.exit_code == code and "nothing new" in result.output


def test_a_server_that_is_down_leaves_no_file(tmp_path):
    result = pull(tmp_path, f"opc.tcp://127.0.0.1:{free_port()}", *SPAN, "-o", tmp_path / "a.parquet")
    assert result.exit_code == 2
    assert "127.0.0.1" in result.output
    assert not list(tmp_path.glob("*a.parquet*")) + list(tmp_path.glob(".*"))
