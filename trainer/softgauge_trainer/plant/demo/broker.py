"""An MQTT broker inside the demo's process, and a subscriber to it."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager

from amqtt.broker import Broker
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@asynccontextmanager
async def subscribed_broker(topic: str, receive: Callable[[str, bytes], None]) -> AsyncIterator[str]:
    """The broker's URL. `receive` gets each topic and payload, in the event loop."""
    for name in ("amqtt", "transitions"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    loop, [port] = asyncio.get_running_loop(), free_ports(1)
    broker = Broker(
        {
            "listeners": {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
    )
    await broker.start()
    subscriber = Client(CallbackAPIVersion.VERSION2, "softgauge-demo-subscriber")

    def subscribe(*_: object) -> None:
        subscriber.subscribe(topic, qos=1)

    def forward(_client: Client, _data: object, message: MQTTMessage) -> None:
        loop.call_soon_threadsafe(receive, message.topic, bytes(message.payload))

    subscriber.on_connect, subscriber.on_message = subscribe, forward
    subscriber.connect_async("127.0.0.1", port)
    subscriber.loop_start()
    try:
        yield f"mqtt://127.0.0.1:{port}"
    finally:
        subscriber.disconnect()
        await asyncio.to_thread(subscriber.loop_stop)
        await broker.shutdown()
