"""The plugin as it is written into a home."""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path

from gjc_sdk._base.json import JsonObject, list_at, object_at
from gjc_sdk.hermes import origins, servers, watched
from gjc_sdk.hermes.changes import Plan, content_of
from gjc_sdk.hermes.record import FOLDER as OUR_FOLDER
from gjc_sdk.hermes.record import Installed
from gjc_sdk.notices import questions
from gjc_sdk.toolkit import setup as toolkit
from gjc_sdk.watch.memory import default_state_dir

NAME = "gjc-sdk"
FOLDER = f"plugins/{NAME}"
SETUP = "setup.json"
ENABLED = ("plugins", "enabled")
PREFIX = "gjc_"
BRIDGE = ("-P", "-m", "gjc_sdk.cli.bridge")
WATCHER = ("-P", "-m", "gjc_sdk.hermes.watcher")
GUARD = "gjc-sdk-guard.py"

_SOURCE = Path(__file__).with_name("plugin")


def code() -> dict[str, bytes]:
    paths = sorted(path for path in _SOURCE.iterdir() if path.suffix in (".py", ".yaml", ".lock"))
    return {path.name: path.read_bytes() for path in paths}


def guard_file(home: Path) -> Path:
    """Hermes runs a route's script only from this folder."""
    return home / "scripts" / GUARD


def guard_code(setup: Installed | None, home: Path) -> bytes | None:
    if setup is None or not (setup.route or setup.coordinator):
        return None
    lock = f"LOCK = {str(home / FOLDER / 'loaded.lock')!a}"
    return _SOURCE.with_name("guard.py").read_bytes().replace(b'LOCK = ""', lock.encode())


def guarded(program: str, home: Path) -> list[str]:
    """Return the command by which a server starts only in a Hermes that has the plugin."""
    return [sys.executable, "-P", str(guard_file(home)), program]


def guarded_servers(config: JsonObject) -> list[str]:
    """Find the Coordinators that we wrote, even if one was renamed or its record is lost."""
    return [
        key
        for key, entry in object_at(config, "mcp_servers").items()
        if any(str(word).endswith(GUARD) for word in list_at(object_at(entry), "args"))
    ]


def rules(setup: Installed, home: Path) -> JsonObject:
    """Return what the plugin must know without starting a process."""
    tools = setup.tools.values()
    confined = {}
    if setup.route and setup.route.toolkit:
        confined[f"webhook:{toolkit.ROUTE}"] = _prefix_of(toolkit.SERVER)
    elif setup.route:
        confined[f"webhook:{origins.OUR_ROUTE}"] = PREFIX
    return {
        "prefix": PREFIX,
        "tools": [
            {"name": tool.name, "description": tool.description, "parameters": tool.schema()}
            for tool in (tools if setup.has_tools else ())
        ],
        "confined": confined,
        "coordinator": [_prefix_of(setup.coordinator)] if setup.coordinator else [],
        "questions": str(state_dir(setup, home) / questions.FILE_NAME),
        "pulse": str(state_dir(setup, home) / watched.PULSE),
        "watches": setup.watcher_dir is not None,
        # A supervisor keeps a Linux desktop awake through its bus.
        "inherited": [*servers.INHERITED, "DBUS_SESSION_BUS_ADDRESS"],
    }


def state_dir(setup: Installed, home: Path) -> Path:
    """Return where questions have their ids. `/gjc` needs those with no watcher too."""
    return Path(setup.watcher_dir or home / OUR_FOLDER / "state")


def _environment(setup: Installed) -> dict[str, str]:
    """A check needs the user's programs, and the user's commands must find the tools' queue."""
    theirs = filter(os.path.isabs, os.get_exec_path()) if setup.tasks else ()
    path = os.pathsep.join(dict.fromkeys([*theirs, *servers.search_path().split(os.pathsep)]))
    is_moved = os.environ.get("GJC_SDK_STATE_DIR")
    return {"PATH": path} | ({"GJC_SDK_STATE_DIR": str(default_state_dir())} if is_moved else {})


def _prefix_of(server: str) -> str:
    return f"mcp__{re.sub(r'[^A-Za-z0-9_]', '_', server)}__"


def place(plan: Plan, setup: Installed | None) -> None:
    """Plan to write the plugin, or with `None` to remove it. No edit of it is kept."""
    folder, guard = plan.directory / FOLDER, guard_file(plan.directory)
    plan.write(guard, content_of(guard), guard_code(setup, plan.directory))
    if setup is None:
        # Hermes leaves the compiled files.
        for path in [*map(folder.joinpath, [*code(), SETUP]), *folder.glob("__pycache__/*.pyc")]:
            plan.write(path, content_of(path), None)
        return
    start = {
        "command": [sys.executable, *BRIDGE],
        "watcher": [sys.executable, *WATCHER],
        "env": _environment(setup),
    }
    text = json.dumps(start | rules(setup, plan.directory), indent=2) + "\n"
    for name, content in ({SETUP: text.encode()} | code()).items():
        plan.write(folder / name, content_of(folder / name), content)
