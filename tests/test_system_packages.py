"""What `make test` installs, on pretend machines whose commands only say how they were called."""

import shutil
import subprocess

import pytest

from tests.helpers import REPOSITORY

WHOLE = {
    "apt-get": 'echo "> apt-get $*"',
    "chromium": "",
    "firefox-esr": "",
    "cc": "",
    "dpkg-query": "echo install ok installed",
    "id": "echo 0",
    "sudo": 'echo "> sudo"; "$@"',
}
NO_GLU = {"dpkg-query": '[ "$3" = libglu1-mesa ] || echo install ok installed'}


def output_on(machine, folder):
    for name in "env", "grep":
        (folder / name).symlink_to(shutil.which(name))
    for name, body in (WHOLE | machine).items():
        if body is not None:
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
    words = "/bin/sh", REPOSITORY / "tests/system-packages.sh"
    process = subprocess.run(words, env={"PATH": folder}, capture_output=True, text=True)
    return process.stdout + process.stderr


def test_nothing_is_installed_if_nothing_is_lacking(tmp_path):
    assert output_on({}, tmp_path) == ""


@pytest.mark.parametrize("user", [0, 1000])
def test_only_what_is_lacking_is_named_and_installed(user, tmp_path):
    output = output_on(NO_GLU | {"chromium": None, "id": f"echo {user}"}, tmp_path)
    assert output.splitlines()[0].endswith("apt-get: libglu1-mesa chromium")
    assert output.endswith("> apt-get install --yes --quiet libglu1-mesa chromium\n")
    assert ("> sudo" in output) == (user != 0)


def test_without_apt_get_it_says_what_to_install(tmp_path):
    assert "no apt-get here" in output_on({"apt-get": None, "chromium": None}, tmp_path)
