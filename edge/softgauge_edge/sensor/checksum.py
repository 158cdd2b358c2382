"""The checksum in a sensor file's metadata. It finds damage that a self-test cannot, such as to a lag.

It is the SHA-256 of the whole file, with zeros in its own place.
"""

import hashlib

from softgauge_edge.errors import InputError

CHECKSUM_KEY = "softgauge.sha256"
UNSEALED = "0" * 64


def seal(data: bytes) -> bytes:
    """`data` has `UNSEALED` as its last metadata."""
    before, _, after = data.rpartition(UNSEALED.encode())
    return before + hashlib.sha256(data).hexdigest().encode() + after


def check_seal(data: bytes, metadata: dict[str, str]) -> None:
    """A sensor that another program built may have none."""
    if checksum := metadata.get(CHECKSUM_KEY):
        before, _, after = data.rpartition(checksum.encode())
        if hashlib.sha256(before + UNSEALED.encode() + after).hexdigest() != checksum:
            raise InputError("it has changed since it was trained. Copy the file again, or train it again")
