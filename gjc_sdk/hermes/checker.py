"""Whether an installation works. Hermes itself goes on without a word when it does not."""

from __future__ import annotations

import asyncio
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
from gjc_sdk.core import MAX_REPLY_BYTES, NO_BROKER, UNREACHABLE, VERBS, StrPath, process
from gjc_sdk.errors import GjcError, SetupError, UsageError
from gjc_sdk.hermes import coordinator, route_check, servers, skills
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
from gjc_sdk.mcp.catalogue import write_tools
from gjc_sdk.toolkit import setup as toolkit

Trial = Coroutine[Any, Any, Finding | None]


def check(
    *, home: StrPath | None = None, profile: str | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Report:
    """Find what in an installation does not work or gives too much access. Nothing is changed.

    It starts the tool servers and runs the skills' command as Hermes would, and asks a route's
    gateway for its health.

    Args:
        timeout: The time for the servers and the command to start and list the sessions.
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
    for placed in installed.entries:
        if not placed.shared:
            yield from _entry(placed, editor)
    yield from servers.run_now(_run_all(list(_trials(editor, Deadline(timeout)))))
    if not servers.waits_long_enough(editor.settings(CONFIG).get(servers.DISCOVERY)):
        yield Finding(
            "warning",
            "discovery_too_short",
            f"{dotted(servers.DISCOVERY)} is under {servers.DISCOVERY_SECONDS} seconds, so a chat "
            f"may start without the tools. {REINSTALL}",
        )
    yield from in_settings(installed, editor)
    if installed.route is not None:
        yield from route_check.findings(installed.route, editor)


def _skills(editor: Editor) -> Iterator[Finding]:
    installed, folder = editor.installed, editor.home / "skills"
    for name, digest in installed.files.items():
        if (content := content_of(folder / name)) is None:
            yield Finding("broken", "skill_missing", f"{folder / name} is gone. {REINSTALL}")
        elif skills.digest(content) != digest:
            message = f"{folder / name} was edited, so an install updates it only with --force."
            yield Finding("warning", "skill_edited", message)
    names = skill_names(installed)
    shipped = skills.for_home(names, folder, installed.coordinator)
    if any(installed.files.get(name) != skills.digest(text) for name, text in shipped.items()):
        message = f"The skills are of another release, or of another home. {REINSTALL}"
        yield Finding("warning", "skills_outdated", message)
    yield from skill_twins(editor, names)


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
    elif name == servers.WRITE_SERVER and editor.installed.ask:
        yield from _asking(entry, advice)
    if name == editor.installed.coordinator and not coordinator.is_signed(entry):
        message = f"GJC's own setup would refuse {where}: its signature is off. {advice}"
        yield Finding("warning", "signature_mismatch", message)
    if shutil.which(str(entry.get("command"))) is None:
        message = f"The server {name} cannot start: its command is gone. {advice}"
        yield Finding("broken", "command_missing", message)
    if is_edited and _is_filtered(name, entry, editor.installed):
        message = f"The key tools of {where} hides tools that the skills use. {REPAIR}"
        yield Finding("broken", "tools_filtered", message)


def _asking(entry: JsonObject, advice: str) -> Iterator[Finding]:
    if "--ask" not in list_at(entry, "args"):
        message = f"{servers.WRITE_SERVER} no longer asks before it writes. {advice}"
        yield Finding("open", "asking_removed", message)
    elif not lookup(entry, "elicitation", "enabled", default=True):
        message = f"With elicitation off, Hermes cannot ask, and every write is refused. {advice}"
        yield Finding("broken", "asking_off", message)
    if entry.get("timeout", 0) < servers.ASKING_TIMEOUT:
        message = f"A call to {servers.WRITE_SERVER} can time out while you are asked. {advice}"
        yield Finding("warning", "timeout_too_short", message)


def _is_filtered(name: str, entry: JsonObject, installed: Installed) -> bool:
    include, exclude = (lookup(entry, "tools", key) for key in ("include", "exclude"))
    needed = {
        servers.WRITE_SERVER: write_tools(installed.allow),
        toolkit.SERVER: toolkit.NEEDED_TOOLS,
    }.get(name)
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
        elif placed.path[-1] in servers.KEYS:
            yield _try_server(placed.path[-1], entry, home, deadline)
    if installed.repos:
        launcher = home / "skills" / skills.LAUNCHER
        if (digest := installed.files.get(skills.LAUNCHER)) is None:
            yield _try_shell("gjc-sdk", installed.repos[0], home, deadline)
        elif skills.digest(content_of(launcher) or b"") == digest:
            yield _try_shell(str(launcher), installed.repos[0], home, deadline)


async def _run_all(trials: list[Trial]) -> list[Finding]:
    by_code: dict[str, Finding] = {}  # One cause, such as a missing GJC, fails every trial.
    for finding in filter(None, await asyncio.gather(*trials)):
        by_code.setdefault(finding.code, finding)
    return list(by_code.values())


async def _try_server(
    name: str, entry: JsonObject, home: Path, deadline: Deadline
) -> Finding | None:
    argv = [entry["command"], *entry["args"], "--check", "--json"]
    try:
        document = await _document(argv, entry["env"], home, deadline, "server_failed")
    except GjcError as error:
        message = f"The server {name} cannot list sessions. {error.message}"
        return Finding("broken", error.code, message)
    writing = [tool for tool in list_at(document, "tools") if tool in VERBS]
    if name == servers.SERVER and writing:
        message = f"The server {name}, which webhook runs get, offers {', '.join(writing)}."
        return Finding("open", "webhook_can_write", f"{message} {REINSTALL}")
    return None


async def _try_shell(program: str, repo: str, home: Path, deadline: Deadline) -> Finding | None:
    """Hermes's shell can count on the system's PATH alone, as when a service started it."""
    argv = ["/bin/sh", "-c", shlex.join([program, "list", "--repo", repo, "--json"])]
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
    argv: list[str], env: JsonObject, home: Path, deadline: Deadline, code: str
) -> JsonObject:
    """Run a `gjc-sdk` command and return its document, or raise the failure that it reports."""
    try:
        output = await process.run(
            argv,
            verb="gjc-sdk",
            cwd=home,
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
