"""The offline installer, under a scratch root. interop/test_installing.py gives it a real archive."""

import hashlib
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from deploy import install
from tests.peers import require

DEPLOY = Path(install.__file__).parent
HERE = install.this_machine()


def python(*arguments):
    # -S hides this environment's packages, pip among them.
    return subprocess.run([sys.executable, "-IS", *arguments], capture_output=True, text=True)


def build(*arguments):
    return subprocess.run(
        [sys.executable, DEPLOY / "build_archive.py", *arguments], capture_output=True, text=True
    )


@pytest.fixture
def root(tmp_path):
    require(shutil.which("systemd-sysusers"), "systemd")
    return tmp_path / "root"


@pytest.fixture
def release(tmp_path):
    """Makes quick archives: the real installer around a package that only prints its version."""

    def make(version, code="", **manifest):
        wheel, path = tmp_path / "wheel", tmp_path / f"{version}.pyz"
        with zipfile.ZipFile(wheel, "w") as package:
            package.writestr("softgauge_edge/__init__.py", code)
            package.writestr("softgauge_edge/cli.py", f"def main(): print({version!r})")
        files = {
            "__main__.py": (DEPLOY / "install.py").read_bytes(),
            "gateway.toml": f"# sample {version}".encode(),
            "softgauge.service": f"# unit {version}".encode(),
            "wheels/softgauge.whl": wheel.read_bytes(),
        }
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        manifest = {"version": version, "arch": HERE.arch, "python": HERE.python, "files": digests} | manifest
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in (files | {"manifest.json": json.dumps(manifest)}).items():
                archive.writestr(name, data)
        return path

    return make


def succeed(archive, root, *options):
    result = python(archive, "--root", root, *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(archive, root, *options):
    before = contents(root)
    result = python(archive, "--root", root, *options)
    assert result.returncode == 2 and "install.py" not in result.stderr
    assert contents(root) == before
    return result.stderr


def contents(root):
    return {path: path.read_bytes() if path.is_file() else path.resolve() for path in root.rglob("*")}


def running(root, *arguments):
    launcher = root / "opt/softgauge/current/bin/softgauge-edge"
    return subprocess.check_output([launcher, *arguments], text=True, env={}).strip()


def test_upgrade_and_roll_back_keep_configuration_and_state(root, release):
    succeed(release("1.0"), root)
    kept = {root / "etc/softgauge/gateway.toml": "edited", root / "var/lib/softgauge/outbox": "estimates"}
    for path, text in kept.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    unit = root / "etc/systemd/system/softgauge.service"

    assert "--roll-back" in succeed(release("2.0"), root)
    assert (running(root), unit.read_text()) == ("2.0", "# unit 2.0")
    for expected in ("1.0", "2.0"):
        succeed(root / "opt/softgauge/current/install.py", root, "--roll-back")
        assert (running(root), unit.read_text()) == (expected, f"# unit {expected}")
    assert {path: path.read_text() for path in kept} == kept


def test_two_releases_are_kept_and_installing_again_changes_nothing(root, release):
    for version in ("1.0", "2.0", "3.0"):
        succeed(archive := release(version), root)
    before = contents(root)
    assert "already installed" in succeed(archive, root)
    assert contents(root) == before
    assert sorted(path.name[:3] for path in root.glob("opt/softgauge/*.*")) == ["2.0", "3.0"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"arch": "s390x"}, f"make archive ARCH={HERE.arch}"),
        ({"python": "3.99"}, "Run it with python3.99"),
        ({"files": {"gateway.toml": "0"}}, "damaged"),
        ({"code": "raise ImportError('unsupported processor')"}, "unsupported processor"),
    ],
)
def test_unfit_archive_is_refused_and_nothing_changes(root, release, change, cause):
    succeed(release("1.0"), root)
    assert cause in refusal(release("2.0", **change), root)


def test_flipped_byte_is_refused_before_any_folder_is_made(root, release):
    archive = release("1.0")
    archive.write_bytes(archive.read_bytes().replace(b"# unit 1.0", b"# unit 1.1"))
    assert "damaged" in refusal(archive, root)
    assert not root.exists()


def test_first_release_cannot_be_rolled_back(root, release):
    succeed(archive := release("1.0"), root)
    assert "no earlier release" in refusal(archive, root, "--roll-back")


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (install.Machine("armv7l", False, "3.11", "glibc 2.36"), "32-bit"),
        (install.Machine("aarch64", False, "3.11", "glibc 2.36"), "32-bit"),
        (install.Machine("aarch64", True, "3.9", "glibc 2.31"), "Run it with python3.11$"),
        (install.Machine("aarch64", True, "3.13", "glibc 2.41"), "GATEWAY_PYTHON=3.13"),
        (install.Machine("aarch64", True, "3.11", "glibc 2.17"), "glibc 2.28 or later"),
        (install.Machine("aarch64", True, "3.11", " "), "another C library"),
    ],
)
def test_other_machines_are_refused(machine, cause):
    with pytest.raises(install.Refusal, match=cause):
        install.check_match({"arch": "aarch64", "python": "3.11"}, machine)


@pytest.mark.parametrize(
    ("arch", "version", "cause"),
    [("armv7l", "3.11", "32-bit"), ("sparc", "3.11", "not aarch64"), ("aarch64", "3.9", "3.11 or later")],
)
def test_builder_refuses_what_cannot_run(arch, version, cause, tmp_path):
    result = build("--arch", arch, "--python", version, "--output", tmp_path)
    assert result.returncode == 2 and cause in result.stderr
    assert not list(tmp_path.iterdir())


def test_upgrade_on_which_the_service_does_not_start_is_undone(root, release, monkeypatch):
    succeed(release("1.0"), root)
    started, real_run = [], install.run

    def run(program, *arguments, **given):
        # systemd manages services only as process 1, so its answers are played here.
        if program != "systemctl":
            return real_run(program, *arguments, **given)
        if arguments[0] == "restart":
            started.append(running(root))
        return "failed" if arguments[0] == "restart" and started[-1] == "2.0" else ""

    monkeypatch.setattr(install, "run", run)
    installation = install.Installation(root)
    installation.has_systemd = True
    with pytest.raises(install.Refusal, match=r"1\.0-\w+ is back and running"):
        installation.install(*install.read_archive(release("2.0")))
    assert started == ["2.0", "1.0"]
    assert (root / "etc/systemd/system/softgauge.service").read_text() == "# unit 1.0"
