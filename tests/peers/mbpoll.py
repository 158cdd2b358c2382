"""mbpoll, a Modbus client on libmodbus."""

import re
import subprocess

from tests.peers.mosquitto import program


class Refused(Exception):
    pass


def mbpoll(port, address, count=1, kind="3", *options, write=()):
    """What one poll shows. `kind` is its -t: 3 for function 4, 4 for function 3, or `3:float`."""
    asked = ["-r", address, "-t", kind, *(() if write else ("-c", count)), *options]
    command = [program("mbpoll"), "-1", "-0", "-o", 10, "-p", port, *asked, "127.0.0.1", *write]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60)
    if done.returncode:
        raise Refused(done.stderr)
    return [float(shown) for shown in re.findall(r"^\[\d+\]:\s+(\S+)", done.stdout, re.MULTILINE)]
