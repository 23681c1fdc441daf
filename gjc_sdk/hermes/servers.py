"""The entry by which Hermes starts `gjc-sdk mcp`."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk.mcp.roots import GjcOptions
from gjc_sdk.toolkit import setup as toolkit

SERVER = "gjc-sdk"
KEYS = (SERVER, toolkit.SERVER)

# Hermes's own 1.5 s is about what our server needs to start, and it goes on without a word.
DISCOVERY_SECONDS = 30
DISCOVERY = ("mcp_discovery_timeout",)
TIMEOUTS = {"timeout": 180, "connect_timeout": 60}
MAX_TIMEOUT = 3600

# With -P, a file in Hermes's working directory cannot stand in for one of our imports.
OUR_COMMAND = (sys.executable, "-P", "-m", "gjc_sdk")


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
            notes.append(f"{name} was no whole number from 1 to {MAX_TIMEOUT}, so it is {default}.")
        kept[name] = seconds if is_timeout(seconds) else default
    return kept


def entry(
    repos: Sequence[str],
    gjc: GjcOptions,
    state_dir: str | None,
    installed: object,
    notes: list[str],
) -> JsonObject:
    """Name everything, since Hermes passes its servers next to nothing of its environment."""
    options = [
        *(f"--repo={repo}" for repo in repos),
        f"--gjc={gjc.gjc}",
        *([f"--transport={gjc.transport}"] if gjc.transport != "auto" else []),
        *([f"--agent-dir={gjc.agent_dir}"] if gjc.agent_dir else []),
        *([f"--state-dir={state_dir}"] if state_dir else []),
    ]
    return {
        "command": OUR_COMMAND[0],
        "args": [*OUR_COMMAND[1:], "mcp", *options],
        "env": {"PATH": _search_path()},
        **tuned_timeouts(installed, notes),
    }


def _search_path() -> str:
    """`gjc` is a script that needs these programs, and a service's PATH seldom has them."""
    found = filter(None, map(shutil.which, ("bun", "node", "git")))
    folders = [str(Path(program).absolute().parent) for program in found]
    return os.pathsep.join(dict.fromkeys([*folders, "/usr/local/bin", "/usr/bin", "/bin"]))
