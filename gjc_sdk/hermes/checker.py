"""Whether an installation works. Hermes itself goes on without a word when it does not."""

from __future__ import annotations

import asyncio
import json
import os
import shlex
import shutil
from collections.abc import Coroutine, Iterator
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.json import JsonObject, list_at, loads, object_at
from gjc_sdk._base.time import Deadline, positive
from gjc_sdk.core import MAX_REPLY_BYTES, NO_BROKER, UNREACHABLE, StrPath, process
from gjc_sdk.errors import GjcError, SetupError, UsageError
from gjc_sdk.hermes import coordinator, night_check, plugin_files, route_check, servers, skills
from gjc_sdk.hermes.changes import content_of, file_errors
from gjc_sdk.hermes.commands import runnable
from gjc_sdk.hermes.editor import Editor, plan_for
from gjc_sdk.hermes.findings import (
    REINSTALL,
    REPAIR,
    Finding,
    Report,
    in_settings,
    skill_twins,
)
from gjc_sdk.hermes.record import Installed, Placed, fingerprint
from gjc_sdk.hermes.route import skill_names
from gjc_sdk.hermes.settings import CONFIG, dotted, effective_home, is_on, lookup
from gjc_sdk.toolkit import setup as toolkit

Trial = Coroutine[Any, Any, Finding | None]


def check(
    *, home: StrPath | None = None, profile: str | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Report:
    """Find what in an installation does not work or gives too much access. Nothing is changed.

    It starts what the plugin starts, runs the skills' command as Hermes would, and sees whether
    the gateway, its chat and the watcher are up.

    Args:
        timeout: The time for the tools and the command to start and list the sessions.
    """
    place, seconds = effective_home(home, profile), positive("timeout", timeout)
    found: list[Finding] = []
    try:
        with file_errors():
            found.extend(_findings(Editor(plan_for(place)), seconds))
    except UsageError as error:
        found.append(Finding("broken", error.code, error.message))
    return Report(
        home=str(place),
        ok=all(finding.severity == "warning" for finding in found),
        findings=tuple(attrs.evolve(f, message=runnable(f.message, place)) for f in found),
    )


def _findings(editor: Editor, timeout: float) -> Iterator[Finding]:
    installed = editor.installed
    if editor.unfinished or editor.leftovers():
        message = f"An install is running, or was cut off. {REINSTALL}"
        yield Finding("broken", "install_unfinished", message)
        return
    if installed == Installed():
        message = f"gjc-sdk is not installed in {editor.home}. Run `gjc-sdk hermes install`."
        yield Finding("broken", "not_installed", message)
        return
    yield from _skills(editor)
    yield from _plugin(editor)
    for placed in installed.entries:
        if not placed.shared:
            yield from _entry(placed, editor)
    yield from servers.run_now(_run_all(list(_trials(editor, Deadline(timeout)))))
    has_server = any(placed.path[0] == "mcp_servers" for placed in installed.entries)
    if has_server and not servers.waits_long_enough(editor.settings(CONFIG).get(servers.DISCOVERY)):
        yield Finding(
            "warning",
            "discovery_too_short",
            f"{dotted(servers.DISCOVERY)} is under {servers.DISCOVERY_SECONDS} seconds, so a chat "
            f"may start without the tools. {REINSTALL}",
        )
    yield from in_settings(installed, editor)
    if installed.route is not None:
        yield from route_check.findings(installed.route, editor)
    yield from night_check.findings(editor)


def _skills(editor: Editor) -> Iterator[Finding]:
    installed, folder = editor.installed, editor.home / "skills"
    for name, digest in installed.files.items():
        if (content := content_of(folder / name)) is None:
            yield Finding("broken", "skill_missing", f"{folder / name} is gone. {REINSTALL}")
        elif skills.digest(content) != digest:
            message = f"{folder / name} was edited, so an install updates it only with --force."
            yield Finding("warning", "skill_edited", message)
    names = skill_names(installed)
    shipped = skills.for_home(names, folder, installed.coordinator, launched=installed.has_scripts)
    if any(installed.files.get(name) != skills.digest(text) for name, text in shipped.items()):
        message = f"The skills are of another release, or of another home. {REINSTALL}"
        yield Finding("warning", "skills_outdated", message)
    yield from skill_twins(editor, names)


def _plugin_setup(home: Path) -> JsonObject:
    try:
        return object_at(loads(content_of(home / plugin_files.FOLDER / plugin_files.SETUP) or b""))
    except ValueError:
        return {}


def _plugin(editor: Editor) -> Iterator[Finding]:
    folder, written = editor.home / plugin_files.FOLDER, _plugin_setup(editor.home)
    shipped, guard = plugin_files.code(), plugin_files.guard_file(editor.home)
    code = {name: content_of(folder / name) for name in shipped}
    if not written or None in code.values():
        cause = f"The plugin is missing from {folder}. {REINSTALL}"
        yield Finding("broken", "plugin_missing", cause)
    elif (
        code != shipped
        or written | plugin_files.rules(editor.installed, editor.home) != written
        or content_of(guard) != plugin_files.guard_code(editor.installed, editor.home)
    ):
        message = f"The plugin is of another release, or was edited. {REINSTALL}"
        yield Finding("broken", "plugin_outdated", message)


def _entry(placed: Placed, editor: Editor) -> Iterator[Finding]:
    where = f"{dotted(placed.path)} in {placed.file}"
    entry = object_at(editor.settings(placed.file).data, *placed.path)
    if not entry:
        yield Finding("broken", "entry_missing", f"{where} is gone. {REINSTALL}")
        return
    is_edited = fingerprint(entry) != placed.digest and not coordinator.is_signed(entry)
    if is_edited:
        yield Finding("warning", "entry_edited", f"{where} was edited. {REPAIR}")
    if placed.file != CONFIG:
        return
    name, advice = placed.path[-1], REPAIR if is_edited else REINSTALL
    if not is_on(entry.get("enabled"), default=True):
        yield Finding("broken", "server_disabled", f"The server {name} is disabled. {advice}")
    if not all(servers.is_timeout(entry.get(key, 1)) for key in servers.TIMEOUTS):
        message = f"A timeout of {name} is not from 1 to {servers.MAX_TIMEOUT}. {advice}"
        yield Finding("warning", "invalid_timeout", message)
    if name == editor.installed.coordinator and not coordinator.is_signed(entry):
        message = f"GJC's own setup would refuse {where}: its signature is off. {advice}"
        yield Finding("warning", "signature_mismatch", message)
    if shutil.which(str(entry.get("command"))) is None:
        message = f"The server {name} cannot start: its command is gone. {advice}"
        yield Finding("broken", "command_missing", message)
    if is_edited and _is_filtered(name, entry):
        message = f"The key tools of {where} hides tools that the skills use. {REPAIR}"
        yield Finding("broken", "tools_filtered", message)


def _is_filtered(name: str, entry: JsonObject) -> bool:
    include, exclude = (lookup(entry, "tools", key) for key in ("include", "exclude"))
    needed = toolkit.NEEDED_TOOLS if name == toolkit.SERVER else None
    if needed is None or not include:
        return bool(include or exclude)
    return not all(tool in (include if isinstance(include, list) else [include]) for tool in needed)


def _trials(editor: Editor, deadline: Deadline) -> Iterator[Trial]:
    """Try what Hermes would run. A check runs no command but the ones that we wrote."""
    installed, home = editor.installed, editor.home
    for placed in installed.entries:
        if placed.path[0] != "mcp_servers":
            continue
        entry = object_at(editor.settings(CONFIG).data, *placed.path)
        if fingerprint(entry) != placed.digest or shutil.which(entry["command"]) is None:
            continue
        if placed.path[-1] == toolkit.SERVER:
            yield _try_toolkit(entry, deadline)
    written = _plugin_setup(home)
    if installed.has_tools and list_at(written, "command")[1:] == list(plugin_files.BRIDGE):
        yield _try_bridge(written, home, deadline)
    launcher = home / "skills" / skills.LAUNCHER
    if skills.digest(content_of(launcher) or b"") == installed.files.get(skills.LAUNCHER):
        yield _try_shell(str(launcher), installed, home, deadline)


async def _run_all(trials: list[Trial]) -> list[Finding]:
    by_code: dict[str, Finding] = {}  # One cause, such as a missing GJC, fails every trial.
    for finding in filter(None, await asyncio.gather(*trials)):
        by_code.setdefault(finding.code, finding)
    return list(by_code.values())


async def _try_bridge(written: JsonObject, home: Path, deadline: Deadline) -> Finding | None:
    request: JsonObject = {
        "home": str(home),
        "origin": None,
        "can_ask": False,
        "action": "probe",
        "details": {},
    }
    env, line = object_at(written, "env"), json.dumps(request).encode()
    try:
        reply = await _document(written["command"], env, home, deadline, "plugin_failed", line)
        if failure := object_at(loads(reply["result"])):
            raise GjcError(failure["code"], failure["message"])
    except GjcError as error:
        return Finding("broken", error.code, f"The tools cannot list sessions. {error.message}")
    return None


async def _try_shell(
    program: str, installed: Installed, home: Path, deadline: Deadline
) -> Finding | None:
    """Hermes's shell can count on the system's PATH alone, as when a service started it."""
    where = ["--repo", installed.repos[0]] if installed.repos else ["--scope", "all"]
    argv = ["/bin/sh", "-c", shlex.join([program, "list", *where, "--json"])]
    path = {"PATH": os.pathsep.join(servers.SYSTEM_PATH)}
    try:
        await _document(argv, path, home, deadline, "command_failed")
    except GjcError as error:
        if error.code not in (NO_BROKER, UNREACHABLE):  # A quiet machine has no broker.
            message = f"The skills' command fails in Hermes's shell. {error.message}"
            return Finding("broken", error.code, message)
    return None


async def _try_toolkit(entry: JsonObject, deadline: Deadline) -> Finding | None:
    env = servers.environment(object_at(entry, "env"))
    try:
        await toolkit.probe([entry["command"], *entry["args"]], env, deadline, daemon=True)
    except GjcError as error:
        return Finding("broken", error.code, error.message)
    return None


async def _document(
    argv: list[str],
    env: JsonObject,
    home: Path,
    deadline: Deadline,
    code: str,
    stdin: bytes = b"",
) -> JsonObject:
    """Run a `gjc-sdk` command and return its document, or raise the failure that it reports."""
    try:
        output = await process.run(
            argv,
            verb="gjc-sdk",
            cwd=home,
            stdin=stdin,
            env=servers.environment(env),
            deadline=deadline,
            max_bytes=MAX_REPLY_BYTES,
        )
        document = object_at(loads(output.stdout))
        if output.status == 0:
            return document
        raise GjcError(str(document["code"]), str(document["message"]))
    except (OSError, ValueError, KeyError) as error:
        if isinstance(error, GjcError):
            raise
        raise SetupError(code, f"It does not start. {REINSTALL}") from None
