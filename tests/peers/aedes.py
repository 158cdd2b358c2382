"""aedes, a second broker. It speaks MQTT 3.1.1, and answers a denial by closing the connection."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.peers import free_port, require


class Aedes:
    def __enter__(self):
        folder = Path(__file__).parent
        require(shutil.which("node") and (folder / "node_modules/aedes").is_dir(), "aedes")
        self.port = self.side_port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self._process = subprocess.Popen(["node", "aedes.js", str(self.port)], cwd=folder, **pipes)
        self.deny()
        return self

    def deny(self, *patterns):
        """Regular expressions for `write TOPIC` and `read TOPIC`. They bind only the gateway."""
        print(json.dumps(patterns), file=self._process.stdin)
        assert self._process.stdout.readline() == "ok\n"

    def __exit__(self, *_):
        with self._process:
            self._process.kill()
