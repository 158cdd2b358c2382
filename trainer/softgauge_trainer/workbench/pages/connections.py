"""The Gateway pages for its servers and outputs: their settings, their certificates, and `check`."""

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from softgauge_edge.commissioning.inventory import Certificate
from softgauge_trainer.workbench import fields, mapping
from softgauge_trainer.workbench.documents import parse
from softgauge_trainer.workbench.fields import Field
from softgauge_trainer.workbench.gateways import RECENT
from softgauge_trainer.workbench.pages.answers import agreed, ask, asked, go, needed
from softgauge_trainer.workbench.pages.gateways import ask_to_configure, configuration, configure, gateway

_SECURITY = {"sign": "Signed only", "none": "None"}
_ON_GATEWAY = "A file on the gateway."
SERVER = [
    Field(
        "opcua.endpoint",
        "Address",
        "opc.tcp://plc:4840",
        "Two, with a comma, for a redundant pair.",
        fields.one_or_several,
    ),
    Field("opcua.security", "Security", "Signed and encrypted", choices=_SECURITY),
    Field("opcua.username", "User", "Anonymous"),
    Field("opcua.password_file", "Password file", "None", _ON_GATEWAY),
]
OUTPUTS = {
    "mqtt": (
        "MQTT",
        [
            Field("mqtt.url", "Broker", "mqtts://scada:8883"),
            Field("mqtt.topic_prefix", "Topics start with", "softgauge"),
            Field(
                "mqtt.format",
                "Format",
                "JSON",
                choices={"json-batch": "JSON, in batches", "sparkplug": "Sparkplug B"},
            ),
            Field("mqtt.group", "Sparkplug group", "None"),
            Field("mqtt.node", "Sparkplug node", "None"),
            Field("mqtt.username", "User", "Anonymous"),
            Field("mqtt.password_file", "Password file", "None", _ON_GATEWAY),
            Field("mqtt.ca_file", "Broker's authority", "The system's", _ON_GATEWAY),
        ],
    ),
    "opcua_server": (
        "OPC UA server",
        [
            Field("opcua_server.listen", "Listens at", "10.0.0.5:4841"),
            Field("opcua_server.security", "Security", "Signed and encrypted", choices=_SECURITY),
        ],
    ),
    "modbus": (
        "Modbus TCP server",
        [
            Field("modbus.listen", "Listens at", "10.0.0.5:5020"),
            Field(
                "modbus.allow",
                "Clients that may read",
                "The gateway itself",
                "Such as 10.0.0.9, 10.0.0.10.",
                fields.several(),
            ),
            Field("modbus.word_order", "Word order", "High first", choices={"low-first": "Low first"}),
        ],
    ),
}

pages = Blueprint("connections", __name__, url_prefix="/gateways")


@pages.get("/connections")
def settings() -> str:
    return render_template(
        "gateway_part.html", gateway=gateway(), part="connections.settings_form", waiting="Asking the gateway"
    )


@pages.get("/connections/form")
def settings_form() -> str:
    inventory = gateway().inventory(within=RECENT)
    table = parse(inventory.text, "The gateway's configuration").unwrap()
    return render_template(
        "gateway_connections.html",
        gateway=gateway(),
        inventory=inventory,
        table=table,
        server=SERVER,
        outputs=OUTPUTS,
    )


@pages.post("/connections")
def save() -> ResponseReturnValue:
    document, sentences = configuration(), []
    if "text" in request.form:
        newline = "\r\n" if "\r\n" in document.as_string() else "\n"
        text = request.form["text"].replace("\r\n", newline)
    else:
        before = document.unwrap()
        fields.apply(SERVER, document, request.form)
        if document.get("opcua") != before.get("opcua"):
            sentences.append("The gateway connects to the plant afresh, and may lack its tags for a moment.")
        for name, (title, own) in OUTPUTS.items():
            if name not in request.form.getlist("output"):
                if document.pop(name, None) is not None:
                    sentences.append(
                        f"{title} is switched off. Whatever reads estimates from it gets no more."
                    )
                continue
            needed(own[0].name, f"the address for {title}")
            fields.apply(own, document, request.form)
            if document[name] != before.get(name):
                effect = "changed, and its clients must reconnect" if name in before else "switched on"
                sentences.append(f"{title} is {effect}.")
        sentences += mapping.give_registers(document)
        text = document.as_string()
    if not agreed():
        return ask_to_configure("Change the configuration", sentences, text)
    return go("connections.settings", configure(text, "connections"), gateway=gateway().name)


@pages.get("/trust")
def certificates() -> str:
    return render_template(
        "gateway_part.html",
        gateway=gateway(),
        part="connections.certificate_list",
        waiting="Asking the servers",
    )


@pages.get("/trust/list")
def certificate_list() -> str:
    listed = gateway().ask(list[Certificate], "workbench certificates")
    return render_template("gateway_trust.html", gateway=gateway(), certificates=listed)


@pages.post("/trust")
def trust() -> ResponseReturnValue:
    digest, client = needed("fingerprint", "its fingerprint"), asked("role") == "client"
    if not agreed():
        effect = (
            "let that client read every estimate" if client else "take that server's values for the plant's"
        )
        sentences = [
            f"Go on only if it shows this fingerprint itself: {digest}",
            f"The gateway will then {effect}.",
        ]
        return ask("Trust this certificate", sentences)
    gateway().say("trust", fingerprint=digest, clients=client)
    return go("connections.certificates", "Trusted.", gateway=gateway().name)


@pages.get("/check")
def check() -> str:
    waiting = "Trying the links, the tags and the sensors"
    return render_template(
        "gateway_part.html", gateway=gateway(), part="connections.findings", waiting=waiting
    )


@pages.get("/check/findings")
def findings() -> str:
    return render_template(
        "gateway_check.html", findings=gateway().ask(list[dict[str, str]], "check", json=True)
    )
