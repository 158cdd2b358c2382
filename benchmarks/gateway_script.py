"""The baseline: the script that a good engineer would write to run soft sensors. It uses no softgauge code.

python benchmarks/gateway_script.py script.json
"""

import asyncio
import json
import os
import sys
import time
from collections import deque
from datetime import UTC, datetime
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import onnxruntime
from asyncua import Client, Node, ua
from paho.mqtt import client as mqtt

MEDIAN, LAGS = 5, 3


class Handler:
    def __init__(self) -> None:
        self.latest: dict[str, float] = {}

    def datachange_notification(self, node: Node, value: float, _data: object) -> None:
        self.latest[node.nodeid.Identifier] = value


def open_model(path: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


async def main(path: Path) -> None:
    config = json.loads(path.read_text())
    sensors = [(sensor["name"], sensor["tags"], open_model(sensor["model"])) for sensor in config["sensors"]]
    readings = {tag: deque[float](maxlen=MEDIAN) for tag in config["tags"]}
    medians = {tag: deque[float](maxlen=LAGS) for tag in config["tags"]}

    broker = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    broker.max_inflight_messages = 0
    broker.connect("127.0.0.1", config["broker_port"])
    broker.loop_start()

    handler = Handler()
    async with Client(config["endpoint"], timeout=30, watchdog_intervall=5) as client:
        namespace = await client.get_namespace_index(config["namespace"])
        subscription = await client.create_subscription(config["publishing_ms"], handler)
        await subscription.subscribe_data_change(
            [client.get_node(ua.NodeId(tag, namespace)) for tag in config["tags"]],
            queuesize=config["queue"],
            sampling_interval=config["sampling_ms"],
        )
        while True:
            tick = int(time.time()) + 1
            await asyncio.sleep(tick - time.time())
            if len(handler.latest) < len(readings):
                continue
            for tag, window in readings.items():
                window.append(handler.latest[tag])
                medians[tag].appendleft(sorted(window)[len(window) // 2])
            if len(medians[tag]) < LAGS:
                continue
            stamp = datetime.fromtimestamp(tick, UTC).isoformat()
            for name, tags, model in sensors:
                row = np.array([[value for tag in tags for value in medians[tag]]], dtype=np.float32)
                value = model.run(None, {"X": row})[0].item()
                payload = json.dumps({"sensor": name, "time": stamp, "value": value})
                broker.publish(f"plant/value/{name}", payload, qos=1)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
