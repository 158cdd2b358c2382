"""The Gateway pages for its servers and outputs: their settings, their certificates, and `check`."""

import secrets

from flask import Blueprint, render_template, request
from flask.typing import ResponseReturnValue

from softgauge_edge.commissioning.inventory import Certificate
from softgauge_edge.errors import InputError
from softgauge_trainer.workbench import gateway_form, mapping
from softgauge_trainer.workbench.documents import parse
from softgauge_trainer.workbench.gateways import RECENT
from softgauge_trainer.workbench.pages.answers import agreed, ask, asked, go, needed
from softgauge_trainer.workbench.pages.gateways import ask_to_configure, configuration, configure, gateway

LARGEST_FILE = 2**20
"""Of certificates or a key."""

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
        form=gateway_form,
    )


@pages.post("/connections")
def save() -> ResponseReturnValue:
    document, mark = configuration(), asked("mark") or secrets.token_hex(4)
    passwords = {key: text.encode() for key, text in request.form.items() if key.endswith(".password_file")}
    chosen = {key: _content(key) for key in request.files}
    edit = gateway_form.Edit(document, request.form, passwords | chosen, mark)
    if "text" in request.form:
        newline = "\r\n" if "\r\n" in document.as_string() else "\n"
        text = request.form["text"].replace("\r\n", newline)
    else:
        edit.apply(request.form.getlist("part"))
        edit.sentences += mapping.give_registers(document)
        text = document.as_string()
    if edit.files:
        edit.sentences.append(
            "Passwords and files are kept on the gateway, where only its service reads them."
        )
    if not agreed():
        return ask_to_configure("Change the configuration", edit.sentences, text, mark=mark)
    return go("connections.settings", configure(text, "connections", edit.files), gateway=gateway().name)


def _content(key: str) -> bytes:
    file = request.files[key]
    if len(content := file.read(LARGEST_FILE + 1)) > LARGEST_FILE:
        raise InputError(f"{file.filename} is too large for a certificate or a key.")
    return content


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
        return _ask_to_trust(digest, client)
    gateway().say("trust", fingerprint=digest, clients=client)
    return _back("Trusted.")


@pages.post("/trust/file")
def trust_file() -> ResponseReturnValue:
    from softgauge_edge.sources.opcua.certificates import fingerprint, parse_certificate

    content = _content("certificate")
    certificate = parse_certificate(content, request.files["certificate"].filename or "That")
    if not agreed():
        return _ask_to_trust(fingerprint(certificate), client=False)
    gateway().say("workbench pin", asked("endpoint"), given=content)
    return _back("Trusted.")


@pages.post("/trust/withdraw")
def withdraw() -> ResponseReturnValue:
    if not agreed():
        return ask("Stop trusting this client", ["The gateway drops it, and it gets no more estimates."])
    gateway().say("trust", withdraw=needed("fingerprint", "its fingerprint"))
    return _back("It is no longer trusted.")


@pages.post("/trust/renew")
def renew() -> ResponseReturnValue:
    serving = asked("role") == "serving"
    others, start = ("clients", "restart") if serving else ("servers", "next change or restart")
    if not agreed():
        sentences = [
            f"The gateway makes itself a new certificate, and uses it from its {start} on.",
            f"Its {others} must trust the new one before then, or the link is lost.",
        ]
        return ask("Renew the certificate", sentences)
    gateway().say("trust", renew=True, clients=serving)
    return _back(f"Renewed. Now have its {others} trust it.")


def _ask_to_trust(digest: str, client: bool) -> ResponseReturnValue:
    effect = "let that client read every estimate" if client else "take that server's values for the plant's"
    sentences = [
        f"Go on only if it shows this fingerprint itself: {digest}",
        f"The gateway will then {effect}.",
    ]
    return ask("Trust this certificate", sentences)


def _back(said: str) -> ResponseReturnValue:
    return go("connections.certificates", said, gateway=gateway().name)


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
