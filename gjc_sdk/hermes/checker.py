"""Whether an installation works. Hermes itself goes on without a word when it does not."""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.json import JsonObject, loads, object_at
from gjc_sdk._base.time import Deadline, positive
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.hermes import coordinator, route_check, servers, skills
from gjc_sdk.hermes.changes import content_of, file_errors
from gjc_sdk.hermes.editor import Editor, plan_for
from gjc_sdk.hermes.findings import (
    REINSTALL,
    REPAIR,
    Finding,
    Report,
    disabled_toolsets,
    skill_twins,
)
from gjc_sdk.hermes.installer import skill_names
from gjc_sdk.hermes.record import Installed, Placed, fingerprint
from gjc_sdk.hermes.settings import CONFIG, dotted, effective_home, is_on, lookup, names_at
from gjc_sdk.transport import process
from gjc_sdk.transport.program import StrPath

# All that Hermes passes on to a server, besides XDG_*.
_INHERITED = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "TERM", "SHELL", "TMPDIR")


def check(
    *, home: StrPath | None = None, profile: str | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Report:
    """Say in which ways an installation is open or broken. Nothing is changed.

    It starts the tool server as Hermes would, and asks a route's gateway for its health.

    Args:
        timeout: The time for the server to start and list the sessions.
    """
    place, seconds = effective_home(home, profile), positive("timeout", timeout)
    found: list[Finding] = []
    try:
        with file_errors():
            found.extend(_findings(Editor(plan_for(place)), seconds))
    except UsageError as error:
        found.append(Finding("broken", error.code, error.message))
    ok = all(finding.severity == "warning" for finding in found)
    return Report(home=str(place), ok=ok, findings=tuple(found))


def _findings(editor: Editor, timeout: float) -> Iterator[Finding]:
    installed = editor.installed
    if editor.unfinished or editor.leftovers():
        message = "An install is running, or was cut off. Run it again, or uninstall."
        yield Finding("broken", "install_unfinished", message)
        return
    if installed == Installed():
        message = f"gjc-sdk is not installed in {editor.home}. Run `gjc-sdk hermes install`."
        yield Finding("broken", "not_installed", message)
        return
    yield from _skills(editor)
    for placed in installed.entries:
        if not placed.shared:
            yield from _entry(placed, editor, timeout)
    if not servers.waits_long_enough(editor.settings(CONFIG).get(servers.DISCOVERY)):
        yield Finding(
            "warning",
            "discovery_too_short",
            f"{dotted(servers.DISCOVERY)} is under {servers.DISCOVERY_SECONDS} seconds, so a chat "
            f"may start without the tools. {REINSTALL}",
        )
    if installed.route is not None:
        yield from route_check.findings(installed.route, editor)


def _skills(editor: Editor) -> Iterator[Finding]:
    installed, config = editor.installed, editor.settings(CONFIG).data
    names = skill_names(installed)
    shipped = skills.skill_files(names, installed.coordinator or skills.COORDINATOR_KEY)
    for name, digest in installed.files.items():
        path = editor.home / "skills" / name
        if (content := content_of(path)) is None:
            yield Finding("broken", "skill_missing", f"{path} is gone. {REINSTALL}")
        elif skills.digest(content) != digest:
            message = f"{path} was edited, so an install will not update it without --force."
            yield Finding("warning", "skill_edited", message)
    if {name: skills.digest(content) for name, content in shipped.items()} != installed.files:
        yield Finding(
            "warning", "skills_outdated", f"The skills are of another release. {REINSTALL}"
        )
    disabled = names_at(config, "skills", "disabled")
    disabled += (
        names_at(config, "skills", "platform_disabled", "webhook") if installed.route else []
    )
    for name in sorted({*names} & {*disabled}):
        message = f"The skill {name} is disabled under `skills` in {CONFIG}. Enable it."
        yield Finding("broken", "skill_disabled", message)
    yield from skill_twins(editor, names)


def _entry(placed: Placed, editor: Editor, timeout: float) -> Iterator[Finding]:
    where = f"{dotted(placed.path)} in {placed.file}"
    entry = object_at(editor.settings(placed.file).data, *placed.path)
    if not entry:
        yield Finding("broken", "entry_missing", f"{where} is gone. {REINSTALL}")
        return
    is_ours = fingerprint(entry) == placed.digest
    if not is_ours and not coordinator.is_signed(entry):
        yield Finding("warning", "entry_edited", f"{where} was edited. {REPAIR}")
    if placed.file != CONFIG:
        return
    name = placed.path[-1]
    if not is_on(entry.get("enabled"), default=True) or name in disabled_toolsets(editor):
        yield Finding("broken", "server_disabled", f"The server {name} is disabled. Enable it.")
    if not all(servers.is_timeout(entry.get(key, 1)) for key in servers.TIMEOUTS):
        message = f"A timeout of {name} is not from 1 to {servers.MAX_TIMEOUT}. {REINSTALL}"
        yield Finding("warning", "invalid_timeout", message)
    if name == editor.installed.coordinator and not coordinator.is_signed(entry):
        message = f"`gjc setup hermes` would refuse {where}: its signature is off. {REINSTALL}"
        yield Finding("warning", "signature_mismatch", message)
    if shutil.which(str(entry.get("command"))) is None:
        message = f"The server {name} cannot start: its command is gone. {REINSTALL}"
        yield Finding("broken", "command_missing", message)
    elif name == servers.SERVER and is_ours:  # A check runs no command but the one we wrote.
        yield from _rehearse(entry, editor.home, timeout)


def _rehearse(entry: JsonObject, home: Path, timeout: float) -> Iterator[Finding]:
    env = {k: v for k, v in os.environ.items() if k in _INHERITED or k.startswith("XDG_")}
    work = process.run(
        [entry["command"], *entry["args"], "--check", "--json"],
        verb="gjc-sdk mcp",
        cwd=home,
        env=env | lookup(entry, "env"),
        deadline=Deadline(timeout),
        max_bytes=2**20,
    )
    try:
        # In a thread, so that it also works inside a caller's running event loop.
        with ThreadPoolExecutor(1) as thread:
            output = thread.submit(asyncio.run, work).result()
        if output.status == 0:
            return
        failure = object_at(loads(output.stdout))
        code, message = str(failure["code"]), str(failure["message"])
    except GjcError as error:
        code, message = error.code, error.message
    except (OSError, ValueError, KeyError):
        code, message = "server_failed", f"It does not start. {REINSTALL}"
    yield Finding("broken", code, f"The tool server cannot list sessions. {message}")
