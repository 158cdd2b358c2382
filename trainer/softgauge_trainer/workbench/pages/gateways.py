"""The Gateway pages that add one and show it, and the changing of its configuration."""

from collections.abc import Sequence

import tomlkit
from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue
from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_edge.settings.tomlfile import convert
from softgauge_trainer.workbench.documents import append, parse, plain
from softgauge_trainer.workbench.fields import number
from softgauge_trainer.workbench.gateways import RemoteGateway
from softgauge_trainer.workbench.links import fingerprint, offered_key
from softgauge_trainer.workbench.pages.answers import agreed, ask, asked, bench, go, needed
from softgauge_trainer.workbench.site import GatewayAddress
from softgauge_trainer.workbench.survey import survey

pages = Blueprint("gateways", __name__, url_prefix="/gateways")


def gateway() -> RemoteGateway:
    return bench().gateways.named(asked("gateway"))


def configuration() -> tomlkit.TOMLDocument:
    """As the form was filled from it, to be edited."""
    inventory = gateway().inventory()
    if inventory.digest != asked("was"):
        raise InputError("The gateway's configuration was changed meanwhile. Load the page again to see it.")
    return parse(inventory.text, "The gateway's configuration")


def ask_to_configure(
    title: str, sentences: Sequence[str], text: str, warning: str = "", **carried: str
) -> ResponseReturnValue:
    if text == (present := gateway().inventory().text):
        raise InputError("Nothing is changed.")
    return ask(title, sentences, present, text, warning, **carried)


def configure(text: str, note: str, files: dict[str, bytes] | None = None) -> str:
    return gateway().configure(text, asked("was"), note, files)


@pages.get("")
def listing() -> str:
    return render_template(
        "gateways.html", addresses=bench().gateways.addresses(), usual=GatewayAddress(name="")
    )


@pages.post("")
def add() -> ResponseReturnValue:
    keys = {
        key: asked(key) for key in ("name", "config", "host", "user", "key_file", "program") if asked(key)
    }
    if asked("where") == "here":
        keys = {"name": asked("name"), "config": needed("local_config", "the path of its gateway.toml")}
    else:
        keys |= {"host": needed("host", "the gateway's address"), "user": needed("user", "your user on it")}
    keys["name"] = keys.get("name") or keys.get("host", "This computer")
    address = convert(keys | {"port": number(asked("port") or "22")}, GatewayAddress, bench().folder.root)
    if not 0 < address.port < 65536:
        raise InputError("The SSH port is from 1 to 65535.")
    if any(other.name == address.name for other in bench().gateways.addresses()):
        raise InputError(f"There is a gateway {address.name} already. Give this one another name.")
    if address.host and not agreed():
        key = offered_key(address)
        sentences = [
            f"{address.host} shows the host key {fingerprint(key)}.",
            "Its administrator can confirm that with ssh-keygen -l. From now on no other key is accepted.",
        ]
        return ask("Trust this machine", sentences, host_key=key)
    address = replace(address, host_key=asked("host_key"))
    bench().gateways.connect(address, request.form.get("password") or None)
    with bench().site.editing() as site:
        append(site, "gateways", plain(address))
    return go("gateways.overview", f"Added {address.name}.", gateway=address.name)


@pages.post("/login")
def log_in() -> ResponseReturnValue:
    bench().gateways.connect(gateway().address, request.form.get("password") or None)
    return go("gateways.overview", "Logged in, until the workbench is stopped.", gateway=asked("gateway"))


@pages.post("/forget")
def forget() -> ResponseReturnValue:
    name = bench().gateways.address(asked("gateway")).name
    if not agreed():
        return ask(
            "Remove from the list", [f"The workbench forgets {name}. The gateway itself runs on unchanged."]
        )
    with bench().site.editing() as site:
        entries = site.get("gateways", [])
        del entries[[entry["name"] for entry in entries].index(name)]
    return go("gateways.listing", f"Removed {name} from the list.")


@pages.get("/overview")
def overview() -> str:
    return render_template(
        "gateway_part.html", gateway=gateway(), part="gateways.now", waiting="Asking the gateway", every=10
    )


@pages.get("/overview/now")
def now() -> str:
    return render_template("gateway_now.html", seen=survey(gateway()))
