"""The commands' messages, as a page gives them.

They name options, keys and other commands, for which the workbench has fields and pages, and times in UTC.
"""

import re
from collections.abc import Iterable

from flask import current_app, request

from softgauge_trainer.history.zones import read_instant
from softgauge_trainer.workbench import gateway_form, recipe_form
from softgauge_trainer.workbench.fields import Field
from softgauge_trainer.workbench.loop_form import LOOP
from softgauge_trainer.workbench.pages.wording import clock
from softgauge_trainer.workbench.reading_form import LAYOUT, READING

Glossary = dict[str, str]
"""Patterns with their replacements, in the order in which they are applied."""

_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::[\d.]*\d)?(?:Z|[+-]\d\d:\d\d)")


def _options(fields: Iterable[Field]) -> Glossary:
    return {rf"--{re.sub('[_.]', '-', one.name)}\b|`{one.name}`": f"“{one.label}”" for one in fields}


def _keys(fields: Iterable[Field]) -> Glossary:
    """A key that is also an ordinary word counts only in backticks, after its table, or before a value."""
    glossary = {}
    for one in fields:
        key, label = one.name.rpartition(".")[2], f"“{one.label}”"
        for value, choice in one.choices.items():
            glossary[rf'\b(?:mqtt\.)?{key} = "?{value}\b"?'] = f"{label} to “{choice}”"
        bare = rf"|(?<![\w./-]){key}\b" if "_" in key or key == "username" else ""
        glossary[rf"(?<![\w/]){re.escape(one.name)}\b|`{key}`{bare}"] = label
    return glossary


_READING = {
    r"--date-order \w+ or --date-order \w+": "“Order of dates”",
    r"--missing": "“Stands for no value” as",
    r"--shift\b": "“Hours of shifts”",
    r"--change-only|--sampled": "“An empty cell is”",
    **_options([*READING, *LAYOUT]),
    r" (?:in|under) (?:the recipe's )?`?\[\[data\]\]`?": "",
}
_TRAINING = _READING | _options([recipe_form.TOLERANCE, *recipe_form.REFERENCES, *recipe_form.FURTHER])
_TRAINING |= {"a `sign`": "a direction under “Does the plant move an input?”", "`sign`": "direction"}
_TRAINING |= {r"check --inputs and --exclude": "look at the tags that it must or must not use"}
_STUDIES = _TRAINING | _options(LOOP) | {r"--at\b": "“At”"}
_SERVERS = "“Servers and outputs”"
_SETTINGS = [gateway_form.PLANT, *gateway_form.OUTPUTS]
_GATEWAY = {
    # Other commands.
    r"`softgauge-edge reference`": "the form on the sensor's page",
    r"`softgauge-edge correction` with --unfreeze": "“Follow results again”",
    r"`softgauge-edge correction --reset`": "“Reset the correction”",
    r"`softgauge-edge correction --accept`|it with --accept": "“Accept it as it is”",
    r"give --all-mappings": "tick “The earlier nodes were right in their time”, under the table",
    r"give --accept": "use “Accept it as it is”",
    r"`softgauge-edge trust[^`]*--renew`": "“Renew it” on the Certificates page",
    r"`softgauge-edge trust[^`]*`": "the Certificates page",
    r"`softgauge-edge browse`, mend \[tags\], and reload": "the search under “Its tags”",
    r"`softgauge-edge browse[^`]*`": "the sensor's page “Its tags”",
    r"`softgauge-edge check`": "the Check page",
    r"`softgauge-edge try`": "“Try another version”",
    r"Start it with: .*": "Its service is stopped, or waits for a configuration that can run.",
    r"To do without it, name another with --source\.": "",
    r"\brun (?=“)": "use ",
    r"\bRun (?=“)": "Use ",
    r"\brun (?=the \w+ page)": "open ",
    r"\bRun (?=the \w+ page)": "Open ",
    r"\. the sensor's page": ". The sensor's page",
    # A sensor's table.
    r"Map it under \[tags\], give the sensor a `reference`,": "Give it one under “Its tags”,",
    r"Give the sensor a `reference` with a `node` and a `time_node`": "Give “The lab's result” its node",
    r"Under \[tags\], a lab": "Read as a tag, a lab",
    r"but \[tags\] lacks": "but it has no node for",
    r" under \[tags\]": "",
    r"a `tags` table of its own": "nodes of its own",
    r"Remove its `reference`": "Empty “The lab's result” under “Its tags”",
    r'Map it as \{ .*node = ".*", scale = (\S+), offset = (\S+) \}': r"Give it “Times” \1 and “Plus” \2",
    r'Map it as \{ .*node = ".*", scale = (\S+) \}': r"Give it “Times” \1",
    r"Add (?:a )?\[\[sensors\]\] (?:table )?with a name and a model": "Use “Add a sensor”",
    r"\btime_node\b": "“Its sampling time”",
    r"Give each a `register`": f"Use “Review the change” under {_SERVERS} to give each its registers",
    r"Give a sensor its first address, as in register = 100": "Add a sensor first",
    r"its `valid_when` did not hold": "it was being purged",
    **_options([recipe_form.TOLERANCE, *recipe_form.REFERENCES]),
    # Servers and outputs.
    r"Remove `security` from (\[[\w.-]+\])": r"Set `security` in \1 to “Signed and encrypted”",
    r"Add \[mqtt\], \[opcua_server\] or \[modbus\]": "Tick one output or more",
    r"Add \[opcua\] with an endpoint": "Give the plant's server an “Address”",
    r', as in allow = \[".*"\]': " under “Clients that may read”",
    r'format = "sparkplug"': "Sparkplug B",
    r"needs group and node": "needs a “Sparkplug group” and a “Sparkplug node”",
    r"gateway\.toml: (?:opcua|mqtt|opcua_server|modbus|sources\S*): ": "gateway.toml: ",
    r"\burl must": "“Broker” must",
    r", then reload the gateway": "",
    **_keys([*(one for part in _SETTINGS for one in part.fields), gateway_form.RECORD]),
    r" in \[(?:opcua|mqtt|opcua_server|modbus|record)\]": f" under {_SERVERS}",
    r" in \[sources\.([\w-]+)\]": rf" for \1 under {_SERVERS}",
    r"there is no \[sources\.([\w-]+)\]": r"it is read from the server \1, which would be gone",
    r"\[opcua_server\]": "the OPC UA server",
    r"\[modbus\]": "Modbus",
}
_OWN = {
    "placed.now": {r"`softgauge-edge reference`": "the form below"},
    "placed.explain": {r"--since": "“Compared with”", r"--at\b": "“At”", r"`model`": "“Another version”"},
    "placed.promote": {r'--despite(?: "why")?': "a reason under “Overrule a refusal”"},
    "placed.enter_result": {
        r" Otherwise give --sampled exactly.*": "",
        r"--sampled": "“Sampled at”",
        r"--withdraw it": "withdraw it in the list below",
    },
}
"""By page. Two commands can mean different things by one option's name."""
_OF_GROUP = {
    "data": _READING,
    **dict.fromkeys(["sensors", "train"], _TRAINING),
    **dict.fromkeys(["studies", "compare", "whatif", "loop"], _STUDIES),
}
"""By group of pages, or by a job's topic. The others speak of gateways."""


def in_form_words(message: str) -> str:
    group = request.args.get("topic", "").partition(" ")[0] or request.blueprint or ""
    for glossary in _OWN.get(request.endpoint or "", {}), _OF_GROUP.get(group, _GATEWAY):
        for pattern, words in glossary.items():
            message = re.sub(pattern, words, message)
    return message if group in _OF_GROUP else _INSTANT.sub(_in_plant_time, message)


def _in_plant_time(time: re.Match[str]) -> str:
    zone = current_app.extensions["bench"].zone
    return clock(read_instant(time[0], zone) / 1e9, zone, exact=True)
