"""Eclipse Tahu's Sparkplug B codec, run in Node.js."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.peers import require

_PRELUDE = """
const codec = require("sparkplug-payload").get("spBv1.0");
const input = JSON.parse(require("fs").readFileSync(0, "utf8"));
const plain = (key, value) => (value && value.toNumber ? value.toNumber() : value);
"""


def decode(payloads):
    script = "input.map(hex => codec.decodePayload(Buffer.from(hex, 'hex')))"
    return _run(script, [payload.hex() for payload in payloads])


def encode(payload):
    return bytes.fromhex(_run("Buffer.from(codec.encodePayload(input)).toString('hex')", payload))


def _run(expression, given):
    folder = Path(__file__).parent
    require(
        shutil.which("node") and (folder / "node_modules/sparkplug-payload").is_dir(), "sparkplug-payload"
    )
    command = ["node", "-e", f"{_PRELUDE} console.log(JSON.stringify({expression}, plain));"]
    done = subprocess.run(
        command, input=json.dumps(given).encode(), cwd=folder, capture_output=True, check=True
    )
    return json.loads(done.stdout)
