"""Running the command as a user does."""

import json
import os
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.checks import GJC_SDK
from tests.support.schemas import conforming

RECORDS = Path(__file__).with_name("records")
"""A `--record` of each real GJC that has been run, in a folder named by its version."""


def start(tmp_path, gjc, *arguments, **variables):
    """Start the command with `tmp_path/tmp` as the place for its scratch directory."""
    (tmp_path / "tmp").mkdir(exist_ok=True)
    return subprocess.Popen(
        [*GJC_SDK, "selftest", "--gjc", gjc, *arguments],
        env=os.environ | {"TMPDIR": str(tmp_path / "tmp")} | variables,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(tmp_path, gjc, *arguments, **variables):
    """Return the exit code and the document."""
    with start(tmp_path, gjc, "--json", *arguments, **variables) as process:
        out, _ = process.communicate()
    return process.returncode, conforming(json.loads(out))


def failures(report):
    return [check for check in report["checks"] if check["result"] == "fail"]


def processes_under(directory):
    """The command lines of the processes that work in this directory."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(str(directory)):
                found.append(process.cmdline())
    return found


def wrapper(tmp_path, *argv, before=""):
    """Make an executable that runs a line of shell, and then a command."""
    path = tmp_path / "wrapped-gjc"
    path.write_text(f'#!/bin/sh\n{before}\nexec {shlex.join(map(str, argv))} "$@"\n')
    path.chmod(0o755)
    return path
