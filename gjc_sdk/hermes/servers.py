"""Starting programs as Hermes does, and the limits of the MCP servers that we register."""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk.core import MUTATION_CLASSES, AllowList
from gjc_sdk.errors import UsageError
from gjc_sdk.toolkit import setup as toolkit

T = TypeVar("T")

# Earlier releases registered these two. An install takes them out.
SERVER = "gjc-sdk"
WRITE_SERVER = "gjc-sdk-write"
KEYS = (SERVER, WRITE_SERVER, toolkit.SERVER)

# Hermes's own 1.5 s is about what a server needs to start, and it goes on without a word.
DISCOVERY_SECONDS = 30
DISCOVERY = ("mcp_discovery_timeout",)
TIMEOUTS = {"timeout": 180, "connect_timeout": 60}
MAX_TIMEOUT = 3600

# With -P, a file in Hermes's working directory cannot stand in for one of our imports.
OUR_COMMAND = (sys.executable, "-P", "-m", "gjc_sdk")
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")

# All that Hermes passes on to a server, besides XDG_*.
INHERITED = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "TERM", "SHELL", "TMPDIR")


def waits_long_enough(seconds: object) -> bool:
    return isinstance(seconds, int | float) and seconds >= DISCOVERY_SECONDS


def is_timeout(seconds: object) -> bool:
    return type(seconds) is int and 1 <= seconds <= MAX_TIMEOUT


def tuned_timeouts(installed: object, notes: list[str]) -> dict[str, int]:
    """Return the timeouts of an installed entry, or the default for one that is not usable."""
    kept = {}
    for name, default in TIMEOUTS.items():
        seconds = object_at(installed).get(name, default)
        if not is_timeout(seconds):
            notes.append(
                f"{name} was not a whole number from 1 to {MAX_TIMEOUT}, so it is now {default}."
            )
        kept[name] = seconds if is_timeout(seconds) else default
    return kept


def operations(allow: Sequence[str]) -> tuple[str, ...]:
    names = AllowList(*([allow] if isinstance(allow, str) else allow)).names
    if classes := sorted(names.intersection(MUTATION_CLASSES)):
        raise UsageError(
            "invalid_argument",
            f"'{classes[0]}' belongs to the Coordinator. Allow it with --coordinator --mutation.",
        )
    return tuple(sorted(names))


def search_path() -> str:
    """`gjc` is a script that needs these programs, and a service's PATH seldom has them."""
    found = filter(None, map(shutil.which, ("bun", "node", "git")))
    folders = [str(Path(program).absolute().parent) for program in found]
    return os.pathsep.join(dict.fromkeys([*folders, *SYSTEM_PATH]))


def environment(added: JsonObject) -> dict[str, str]:
    """Return the environment in which Hermes would start a server with this `env`."""
    kept = {k: v for k, v in os.environ.items() if k in INHERITED or k.startswith("XDG_")}
    return kept | {name: str(value) for name, value in added.items()}


def run_now(work: Coroutine[Any, Any, T]) -> T:
    """Run in a thread, so that it also works inside a caller's running event loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()
