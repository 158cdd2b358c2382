"""Commands over SSH, against OpenSSH's server."""

import io

import pytest
from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_trainer.workbench.links import PasswordNeeded, SshLink, offered_key
from softgauge_trainer.workbench.site import GatewayAddress
from tests.peers.sshd import Sshd


@pytest.fixture
def sshd(tmp_path):
    with Sshd(tmp_path) as sshd:
        keys = {"user": sshd.user, "key_file": str(sshd.key), "program": "printf"}
        address = GatewayAddress(name="g", host="127.0.0.1", port=sshd.port, **keys)
        sshd.address = replace(address, host_key=offered_key(address))
        yield sshd


def run(link, *arguments):
    printed = io.BytesIO()
    link.run(arguments, b"", printed)
    return printed.getvalue().decode()


def test_words_reach_the_command_as_they_are(sshd):
    words = ["a b", "$HOME; `id`", 'it\'s "so"\n', "总风量 *"]
    assert run(SshLink(sshd.address), "%s|", *words).split("|")[:-1] == words


def test_another_host_key_is_refused(sshd):
    sshd.stop()
    sshd.start()
    with pytest.raises(InputError, match="another host key"):
        run(SshLink(sshd.address), "x")


def test_a_refused_login_is_not_repeated(sshd):
    link = SshLink(replace(sshd.address, key_file=str(sshd.host_key)))
    with pytest.raises(PasswordNeeded):
        run(link, "x")
    sshd.stop()
    with pytest.raises(PasswordNeeded):
        run(link, "x")
    with pytest.raises(InputError, match=r"Cannot reach 127\.0\.0\.1"):
        run(SshLink(sshd.address), "x")
