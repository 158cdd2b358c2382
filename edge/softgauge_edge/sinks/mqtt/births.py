"""Publishing a Sparkplug birth so as to know whether the broker took it, though it goes at QoS 0.

Its echo is the proof. An access list may forbid the gateway to read its own birth, so silence gets a second
opinion. MQTT 5 gives a reason for a message at QoS 1, and the birth goes again that way. In MQTT 3.1.1, a
command of the same size goes to the one topic that every node reads, its own NCMD.
"""

from functools import partial

from softgauge_edge.sinks.mqtt.echoes import NO_ECHO, Echoes
from softgauge_edge.sinks.mqtt.session import Receipt, Session
from softgauge_edge.sinks.mqtt.sparkplug_payload import empty_command


class Births:
    def __init__(self, topic: str, commands: str) -> None:
        self.echoes = Echoes()
        self._topic, self._commands = topic, commands
        self._subscribed = False

    def listen(self, session: Session) -> None:
        self.echoes, self._subscribed = Echoes(), True
        session.subscribe(self._topic, self._on_subscription, qos=0)

    def publish(self, session: Session, birth: bytes, receipt: Receipt) -> None:
        """The receipt takes the whole problem, with its remedy."""
        on_echo = partial(self._on_echo, session, birth, receipt)
        session.publish(self._topic, birth, 0, self.echoes.expect(self._topic, birth, on_echo))

    def _on_subscription(self, refusal: str) -> None:
        self._subscribed = not refusal

    def _on_echo(self, session: Session, birth: bytes, receipt: Receipt, refusal: str) -> None:
        conclude = partial(self._conclude, len(birth), receipt)
        if refusal != NO_ECHO:
            conclude(refusal)
        elif session.modern:
            session.publish(self._topic, birth, 1, conclude)
        elif self._subscribed:
            command = empty_command(len(birth))
            session.publish(self._commands, command, 0, self.echoes.expect(self._commands, command, conclude))
        else:
            conclude("")  # The broker has said that there will be no echo, and nothing else can tell.

    def _conclude(self, size: int, receipt: Receipt, refusal: str) -> None:
        remedy = f"Let it take messages of {size} bytes, and let the gateway write and read that topic."
        receipt(f"The broker refused {self._topic}: {refusal}. {remedy}" if refusal else "")
