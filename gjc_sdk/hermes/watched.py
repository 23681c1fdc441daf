"""What the gateway's watcher covers, and the files by which it shows how it is doing."""

from __future__ import annotations

from pathlib import Path

from gjc_sdk.core import Scope, locate, repositories
from gjc_sdk.hermes.record import Installed
from gjc_sdk.watch.memory import Area, areas_of

LOG = "watcher.log"
LOCK = "watcher.lock"
PULSE = "watcher.pulse"
"""The watcher touches it every second, since one that hangs still holds its lock."""


def areas(setup: Installed) -> list[Area]:
    return areas_of(repositories(roots(setup)), scope(setup))


def roots(setup: Installed) -> list[str]:
    """A checkout that was deleted must not take the others down with it."""
    there = [root for root in setup.repos if locate(root)]
    return there or ([str(Path.home())] if setup.everywhere else list(setup.repos))


def scope(setup: Installed) -> Scope:
    return "all" if setup.everywhere else "repo"
