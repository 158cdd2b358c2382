"""A gateway's servers and outputs, as the fields of a form."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from softgauge_edge.commissioning.uploads import UPLOADS
from softgauge_edge.errors import InputError
from softgauge_edge.sources.source import DEFAULT_SOURCE
from softgauge_trainer.workbench import fields
from softgauge_trainer.workbench.documents import Table, assign
from softgauge_trainer.workbench.fields import Field, duration, number, truth

NEW = "new"
"""The table that the fields of a further server name, until it has a name."""


class FormSection(NamedTuple):
    """One table of the configuration. Its first field is its address."""

    table: str
    title: str
    usual: list[Field]
    further: list[Field]

    @property
    def fields(self) -> list[Field]:
        return [*self.usual, *self.further]

    def of(self, document: Mapping[str, Any]) -> Mapping[str, Any] | None:
        first, _, inner = self.table.partition(".")
        return document.get(first, {}).get(inner) if inner else document.get(first)


def _security(table: str) -> Field:
    choices = {"sign": "Signed only", "none": "None"}
    return Field(f"{table}.security", "Security", "Signed and encrypted", choices=choices, implied="encrypt")


def _login(table: str) -> list[Field]:
    return [
        Field(f"{table}.username", "User", "Anonymous"),
        Field(f"{table}.password_file", "Password", "None", upload="password"),
    ]


def _in_clear(table: str) -> Field:
    name = f"{table}.allow_clear_password"
    return Field(
        name, "An unencrypted password", "Is never sent", read=truth, choices={"true": "May be sent"}
    )


def _identity(table: str, default: str) -> list[Field]:
    return [
        Field(f"{table}.certificate_file", "The gateway's certificate", default, upload="file"),
        Field(f"{table}.key_file", "Its private key", default, upload="file"),
    ]


def server(table: str, title: str) -> FormSection:
    hint = "Two, with a comma, for a redundant pair."
    address = Field(f"{table}.endpoint", "Address", "opc.tcp://plc:4840", hint, fields.one_or_several)
    further = [
        Field(f"{table}.max_delay", "Values may be late by", "1s", read=duration),
        _in_clear(table),
        *_identity(table, "Made for you"),
    ]
    return FormSection(table, title, [address, _security(table), *_login(table)], further)


PLANT, ANOTHER = server(DEFAULT_SOURCE, "The plant's server"), server(NEW, "Another server")
MQTT = FormSection(
    "mqtt",
    "MQTT",
    [
        Field("mqtt.url", "Broker", "mqtts://scada:8883"),
        Field(
            "mqtt.format",
            "Format",
            "JSON",
            choices={"json-batch": "JSON, in batches", "sparkplug": "Sparkplug B"},
            implied="json",
        ),
        *_login("mqtt"),
        Field("mqtt.topic_prefix", "Topics start with", "softgauge"),
        Field("mqtt.group", "Sparkplug group", "None"),
        Field("mqtt.node", "Sparkplug node", "None"),
        Field("mqtt.primary_host", "Sparkplug primary host", "None"),
    ],
    [
        Field("mqtt.ca_file", "Broker's authority", "The system's", upload="file"),
        *_identity("mqtt", "None"),
        Field(
            "mqtt.references",
            "Lab results by MQTT",
            "Are not taken",
            read=truth,
            choices={"true": "Are taken"},
        ),
        Field("mqtt.version", "MQTT version", "5", choices={"3.1.1": "3.1.1"}, implied="5"),
        Field("mqtt.client_id", "Client ID", "Made for you"),
        Field("mqtt.outbox_mb", "Room for an outage, MB", "256", read=number),
        _in_clear("mqtt"),
    ],
)
OUTPUTS = [
    MQTT,
    FormSection(
        "opcua_server",
        "OPC UA server",
        [Field("opcua_server.listen", "Listens at", "10.0.0.5:4841"), _security("opcua_server")],
        _identity("opcua_server", "Made for you"),
    ),
    FormSection(
        "modbus",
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
            Field(
                "modbus.word_order",
                "Word order",
                "High first",
                choices={"low-first": "Low first"},
                implied="high-first",
            ),
        ],
        [],
    ),
]
RECORD = Field("record.size_mb", "Room for the record, MB", "512", read=number)


def further_servers(document: Mapping[str, Any]) -> list[FormSection]:
    return [server(f"sources.{name}", f"The server {name}") for name in document.get("sources", {})]


class Edit:
    """Of a configuration, by a form. `given` has the new passwords and files, by their fields' names."""

    def __init__(
        self, document: Table, form: Mapping[str, str], given: Mapping[str, bytes], mark: str
    ) -> None:
        """`mark` makes the names of the files new."""
        self._document, self._form, self._given, self._mark = document, dict(form), dict(given), mark
        self.sentences: list[str] = []
        self.files: dict[str, bytes] = {}

    def apply(self, ticked: list[str]) -> None:
        """`ticked` are the tables that are to be there."""
        for part in [PLANT, *further_servers(self._document), *self._added(ticked)]:
            self._apply(
                part,
                part.table in ticked or (part is PLANT and self._address(part) != ""),
                added="is read too. Trust it next, under Certificates.",
                changed="is connected afresh, and its tags may be lacking for a moment.",
                removed="is read no more.",
            )
        for part in OUTPUTS:
            self._apply(
                part,
                part.table in ticked,
                added="is switched on.",
                changed="is changed, and its clients must reconnect.",
                removed="is switched off. Whatever reads estimates from it gets no more.",
            )
        fields.apply([RECORD], self._document, self._form)

    def _added(self, ticked: list[str]) -> list[FormSection]:
        """The further server of the form, with its fields under its own name."""
        if NEW not in ticked:
            return []
        name = self._form.get(f"{NEW}.name", "").strip()
        if not re.fullmatch(r"[\w-]+", name):
            raise InputError("Give the further server a name of letters and digits, such as lab.")
        if name == DEFAULT_SOURCE or name in self._document.get("sources", {}):
            raise InputError(f"There is a server {name} already. Give this one another name.")
        part = server(f"sources.{name}", f"The server {name}")
        for typed, own in zip(ANOTHER.fields, part.fields, strict=True):
            self._form[own.name] = self._form.get(typed.name, "")
            self._given[own.name] = self._given.get(typed.name, b"")
        ticked.append(part.table)
        return [part]

    def _address(self, part: FormSection) -> str:
        return self._form.get(part.usual[0].name, "").strip()

    def _apply(self, part: FormSection, wanted: bool, **effects: str) -> None:
        keys, before = tuple(part.table.split(".")), self._values(part)
        if not wanted:
            assign(self._document, keys, None)
        elif not self._address(part):
            raise InputError(f"{part.title} needs an address.")
        else:
            fields.apply([one for one in part.fields if not one.upload], self._document, self._form)
            for one in part.fields:
                if one.upload:
                    self._upload(one)
        if (after := self._values(part)) != before:
            effect = "added" if before is None else "removed" if after is None else "changed"
            self.sentences.append(f"{part.title} {effects[effect]}")

    def _values(self, part: FormSection) -> dict[str, Any] | None:
        table = part.of(self._document)
        return None if table is None else dict(table)

    def _upload(self, field: Field) -> None:
        *table, key = field.name.split(".")
        content, path = self._given.get(field.name), None
        if content:
            name = f"{field.name}-{self._mark}"
            self.files[name], path = content, f"{self._document['state_dir']}/{UPLOADS}/{name}"
        if content or f"{field.name}.remove" in self._form:
            assign(self._document, (*table, key), path)
            assign(self._document, (*table, key.replace("_file", "_credential")), None)
