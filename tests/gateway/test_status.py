"""What a real gateway's status server gives from its record."""

import json
from http.client import HTTPConnection

from click.testing import CliRunner
from pytest import approx

from softgauge_edge.cli import main
from tests.peers import free_port, wait_for
from tests.sensors import bias_reference

SIGNED_OFF = {"test_rmse": 0.1, "test_median": 0.07, "test_rows": 500, "test_inside": 0.9, "test_good": 1.0}


def test_health_trends_and_the_last_result_come_from_the_record_and_outlive_a_restart(
    server, tags, gateway, scada, sensor
):
    nodes = tags.add(a=1, b=1)
    ash = sensor({"a": 1}, reference=bias_reference(every=10_000), figures=SIGNED_OFF)
    sensors = {"ash": ash, "slow": sensor({"b": 1, "absent": 1}, period=3600)}
    listen = f"127.0.0.1:{free_port()}"

    def get(path):
        connection = HTTPConnection(listen, timeout=60)
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.read().decode()

    def status():
        return json.loads(get("/status.json"))

    tables = {"status": {"listen": listen}, "mqtt": {"references": True}}
    with gateway(server.port, sensors, nodes | tags.nodes("absent"), **tables) as running:
        for value in (4.0, 4.01, 3.99, 4.02, 3.98, 4.03):
            sampled = scada.expect("ash")["time"]
            scada.publish("plant/reference/ash", {"value": value, "time": sampled})
        wait_for(lambda: (status()["sensors"][0]["reference"] or {}).get("value") == 4.03)
        scada.publish("plant/reference/ash", {"value": 4.015, "time": sampled})
        wait_for(lambda: status()["sensors"][0]["reference"]["outcome"] == "amended")
        tags.set(a=3)
        tags.remove("b")
        wait_for(lambda: [fault["tag"] for fault in status()["sensors"][1]["faults"]] == ["b", "absent"])
        assert {tag["name"]: tag["age_s"] for tag in status()["plant"]["tags"]}["absent"] is None

        running.stop()
        running.start()
        scada.expect("ash")
        report = wait_for(lambda: (own := status()["sensors"][0])["health"] and own)
        assert (report["reference"]["value"], report["reference"]["outcome"]) == (4.015, "amended")
        week = report["health"]["week"]
        assert (week["references"], week["rmse_before"]) == (6, approx(3, abs=0.01))
        assert "error before correction was 3" in report["retrain"]
        assert 'softgauge_sensor_retrain{sensor="ash"} 1.0' in get("/metrics")
        printed = " ".join(CliRunner().invoke(main, ["status", str(running.path)]).output.split())
        assert "retrain ash: Over the last day" in printed and "signed off 500 0.1 0.1 90 % 100 %" in printed

        trend = json.loads(get("/trends.json?sensor=ash&seconds=3600"))["ash"]
        assert [reference["outcome"] for reference in trend["references"]][-2:] == ["applied", "amended"]
        times, model = trend["columns"]["time"], trend["columns"]["uncorrected"]
        ends = f"since={trend['references'][-1]['time']}&at={times[model.index(3)]}"
        assert json.loads(get(f"/explain.json?sensor=ash&{ends}"))["parts"]["a"] == approx(2)
        assert "The record has no estimate" in get("/explain.json?sensor=ash&at=5")
