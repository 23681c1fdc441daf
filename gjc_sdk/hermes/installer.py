"""Installing into a Hermes home, and leaving it again."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import get_args

import attrs

from gjc_sdk._base.clients import DEFAULT_TIMEOUT
from gjc_sdk._base.json import object_at
from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import Deadline
from gjc_sdk.client import AsyncClient, TransportName
from gjc_sdk.core import (
    NO_BROKER,
    UNREACHABLE,
    Program,
    StrPath,
    git_root,
    ignore_state,
    ignore_worktrees,
    locate,
)
from gjc_sdk.errors import GjcError, SetupError, UsageError
from gjc_sdk.hermes import coordinator as coordinators
from gjc_sdk.hermes import findings, servers, skills, toolsets
from gjc_sdk.hermes import route as routes
from gjc_sdk.hermes.changes import InstallChanges, file_errors
from gjc_sdk.hermes.commands import STANDALONE, gateway_command, runnable
from gjc_sdk.hermes.coordinator import CoordinatorOptions
from gjc_sdk.hermes.editor import ConfigEntry, Editor, plan_for
from gjc_sdk.hermes.record import Installed, Route
from gjc_sdk.hermes.route import RouteOptions
from gjc_sdk.hermes.settings import CONFIG, absolute, dotted, effective_home, is_profile, lookup
from gjc_sdk.mcp.catalogue import write_tools
from gjc_sdk.mcp.roots import GjcOptions, checked_root
from gjc_sdk.mcp.server import require_mcp
from gjc_sdk.toolkit import setup as toolkit

_IGNORING_SECONDS = 30.0


def install(
    repos: Sequence[StrPath] = (),
    *,
    home: StrPath | None = None,
    profile: str | None = None,
    gjc: StrPath | None = None,
    agent_dir: StrPath | None = None,
    transport: TransportName | None = None,
    allow: Sequence[str] | None = None,
    ask: bool | None = None,
    coordinator: CoordinatorOptions | None = None,
    unattended: RouteOptions | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> InstallChanges:
    """Give Hermes the skills and the tools. What is not passed stays as installed.

    Args:
        repos: The repositories that Hermes may read; at first, the working directory's.
        home: Hermes's home. Else `HERMES_HOME`, else `~/.hermes`.
        profile: One of its profiles. Else the active one.
        gjc: GJC's program. At first `GJC_BIN`, else `gjc` on `PATH`.
        transport: How the tools reach GJC, as for `Client`. At first `auto`.
        allow: The operations that get write tools, such as `turn.prompt`. At first there are
            none, and an empty list takes them away. No webhook's run gets these tools.
        ask: Have Hermes put each write to the person. Hermes 0.19 can ask only in its gateway.
        coordinator: Also register GJC's Coordinator, with instructions for it.
        unattended: Also write a webhook route, and the settings for sending events to it.
        force: Replace what was edited, is not ours or does not parse, and keep copies.
        dry_run: Only say what would change.

    Raises:
        UsageError: With the code `conflict`, `invalid_config` or `other_routes`, if the install
            would overwrite or restrict something of yours. Nothing was changed.
        SetupError: If the tools could not work with this GJC. Nothing was changed.
    """
    plan = plan_for(effective_home(home, profile), force=force, dry_run=dry_run)
    with file_errors(), plan:
        editor = Editor(plan, start_anew=force)
        old, route = editor.installed, routes.resolve(unattended, editor)
        key = old.coordinator
        if coordinator is not None:
            key = coordinator.server_key or key or skills.COORDINATOR_KEY
        operations = old.allow if allow is None else servers.operations(allow)
        if ask and not operations:
            raise UsageError("invalid_argument", "--ask needs --allow, to say which writes.")
        ask = bool(operations) and (old.ask if ask is None else ask)
        setup = Installed(allow=operations, ask=ask, coordinator=key, route=route)
        # Whoever comes for the toolkit's route may have no GJC at all.
        if repos or old.repos or key or operations or not (route and route.toolkit):
            roots = _roots(repos, editor)
            options = _gjc_options(gjc, agent_dir, transport, old.gjc_options)
            options = servers.run_now(_tried(options, roots[0], transport is not None, plan.notes))
            setup = attrs.evolve(setup, repos=roots, gjc_options=options)
        entries = _servers(setup, coordinator, editor)
        if route is None:
            entries += _webhook_limit(entries, editor)
        else:
            secret = routes.secret_for(route, editor)
            entries += routes.entries(route, secret, editor)
            routes.place_sender(editor, route, secret)
        editor.install(setup, _skill_files(setup, editor), entries)
        changes = plan.apply(_advise(setup, editor))
    if key is None or dry_run:
        return changes
    return attrs.evolve(changes, notes=(*changes.notes, *servers.run_now(_ignore(setup.repos))))


async def _ignore(roots: Sequence[str]) -> list[str]:
    """Hermes starts the Coordinator's sessions without us, so Git is told of their files now."""
    problems, deadline = [], Deadline(_IGNORING_SECONDS)
    for place in filter(None, map(locate, roots)):
        problems += [await ignore_state(place, deadline), await ignore_worktrees(place, deadline)]
    return list(filter(None, problems))


def uninstall(
    *,
    home: StrPath | None = None,
    profile: str | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> InstallChanges:
    """Remove what `install` wrote, and put back the settings that it changed.

    Args:
        force: Also remove what was edited, and keep copies.
    """
    plan = plan_for(effective_home(home, profile), force=force, dry_run=dry_run)
    with file_errors(), plan:
        editor = Editor(plan)
        route = editor.installed.route
        if editor.installed == Installed():
            editor.plan.notes.append("gjc-sdk is not installed there.")
        editor.uninstall(keeping=_leave_route(route, editor) if route else ())
        return plan.apply()


def _skill_files(setup: Installed, editor: Editor) -> dict[str, bytes]:
    names = routes.skill_names(setup)
    for twin in findings.skill_twins(editor, names):
        raise UsageError("conflict", f"{twin.message} Nothing was changed.")
    files = skills.for_home(names, editor.home / "skills", setup.coordinator)
    return files | (skills.launchers(setup.gjc_options) if setup.repos else {})


def _roots(repos: Sequence[StrPath], editor: Editor) -> tuple[str, ...]:
    if isinstance(repos, str | os.PathLike):
        repos = [repos]
    if not repos and (repos := editor.installed.repos):
        with suppress(UsageError):  # Outside a repository, none can have been meant.
            if (root := str(git_root())) not in repos:
                note = f"{root} was not added. Name every repository with --repo."
                editor.plan.notes.append(note)
    return tuple(dict.fromkeys(str(checked_root(repo)) for repo in repos or [git_root()]))


def _gjc_options(
    gjc: StrPath | None, agent_dir: StrPath | None, transport: TransportName | None, old: GjcOptions
) -> GjcOptions:
    require_mcp()
    if transport not in (None, *get_args(TransportName)):
        raise UsageError("invalid_argument", "transport must be auto, cli or resident.")
    if gjc is None and old.gjc and shutil.which(old.gjc):
        gjc = old.gjc
    if agent_dir is None:
        agent_dir = old.agent_dir or os.environ.get("GJC_CODING_AGENT_DIR") or None
    return GjcOptions(
        gjc=Program(gjc, cwd=Path()).argv()[0],
        agent_dir=None if agent_dir is None else str(absolute(agent_dir)),
        transport=transport or old.transport,
    )


async def _tried(
    gjc_options: GjcOptions, repo: str, is_named: bool, notes: list[str]
) -> GjcOptions:
    """Return a way to GJC that can work. Hermes would start a useless server without a word."""
    deadline = Deadline(DEFAULT_TIMEOUT)
    async with aclosing(
        Program(gjc_options.gjc, cwd=Path(repo), agent_dir=gjc_options.agent_dir)
    ) as program:
        version, dialect = await program.version(deadline), await program.dialect(deadline)
    if gjc_options.transport == "cli" and not dialect.has_cli:
        if is_named:
            raise SetupError(
                "gjc_too_old",
                f"GJC {version} has no cli transport. Leave out --transport. Nothing was changed.",
            )
        notes.append(f"GJC {version} has no cli transport, so the tools now use auto.")
        gjc_options = attrs.evolve(gjc_options, transport="auto")
    # A listing can start GJC's broker, so it is only for a program that does not say what it is.
    if version is None:
        try:
            async with AsyncClient(repo, **attrs.asdict(gjc_options)) as gjc:
                await gjc.sessions()
        except GjcError as error:
            if error.code not in (NO_BROKER, UNREACHABLE):
                raise SetupError(
                    "gjc_incompatible",
                    f"{excerpt(str(gjc_options.gjc))} gives neither GJC's version nor its "
                    f"sessions, so nothing was changed. {error.message}",
                ) from error
    return gjc_options


def _servers(
    setup: Installed, options: CoordinatorOptions | None, editor: Editor
) -> list[ConfigEntry]:
    config, notes = editor.settings(CONFIG), editor.plan.notes
    wait = config.get(servers.DISCOVERY)
    wait = wait if servers.waits_long_enough(wait) else servers.DISCOVERY_SECONDS
    entries = [ConfigEntry(CONFIG, servers.DISCOVERY, wait, shared=True, takes_over=True)]
    if setup.gjc_options.gjc is None:
        return entries
    path, route = ("mcp_servers", servers.SERVER), setup.route
    state_dir = route.state_dir if route and not route.toolkit else None
    ours = servers.read_entry(setup.repos, setup.gjc_options, state_dir, config.get(path), notes)
    entries.append(ConfigEntry(CONFIG, path, ours))
    if setup.allow:
        path = ("mcp_servers", servers.WRITE_SERVER)
        ours = servers.write_entry(
            setup.repos, setup.gjc_options, setup.allow, setup.ask, config.get(path), notes
        )
        entries.append(ConfigEntry(CONFIG, path, ours))
    if setup.coordinator:
        path = ("mcp_servers", setup.coordinator)
        found = config.get(path)
        options = options or coordinators.as_installed(found)
        block = coordinators.block(
            options, setup.repos, setup.gjc_options.gjc, setup.gjc_options.agent_dir, found, notes
        )
        # GJC's installer and ours share the block: each replaces one whose signature fits.
        entries.append(ConfigEntry(CONFIG, path, block, takes_over=coordinators.is_signed(found)))
        classes = object_at(block, "env").get(coordinators.MUTATIONS)
        notes.append(f"The Coordinator {f'may change: {classes}' if classes else 'is read-only'}.")
    return entries


def _webhook_limit(entries: list[ConfigEntry], editor: Editor) -> list[ConfigEntry]:
    """Keep our write tools from the runs of the user's own routes, present and future."""
    config = editor.settings(CONFIG).data
    ours = {entry.path[1]: entry.value for entry in entries if entry.path[0] == "mcp_servers"}
    writers = [name for name, entry in ours.items() if findings.can_write(entry)]
    if not writers:
        return []
    future = config | {"mcp_servers": object_at(config, "mcp_servers") | ours}
    listed = toolsets.names_in(lookup(config, *toolsets.WEBHOOK))
    wanted = toolsets.webhook_list_without(future, writers)
    if wanted != listed:
        editor.plan.notes.append(
            f"{dotted(toolsets.WEBHOOK)} now names the servers that a webhook's run gets, so that "
            "it gets no write tool. A server that you add later must be named there too."
        )
    only_adds = set(listed) <= set(wanted)
    return [ConfigEntry(CONFIG, toolsets.WEBHOOK, wanted, shared=True, takes_over=only_adds)]


def _advise(setup: Installed, editor: Editor) -> list[str]:
    """Note what is left to the operator, and return the commands to run next."""
    home, route, notes = editor.home, setup.route, editor.plan.notes
    if setup.repos:
        notes.append(f"Hermes may read the sessions of {', '.join(setup.repos)}.")
    if setup.allow:
        tools = ", ".join(write_tools(setup.allow))
        notes.append(f"It has the write tools {tools}, except in a webhook's run.")
    if setup.ask:
        notes.append(
            "Each write is put to you first. Hermes 0.19 can ask only through its gateway, so in "
            "its terminal chat every write is declined."
        )
    notes.append("A Hermes that is running needs a restart.")
    notes += [runnable(f.message, home) for f in findings.in_settings(setup, editor)]
    commands = ["gjc-sdk hermes check", "hermes chat -q 'What are my GJC sessions doing?'"]
    if route is not None:
        notes += [toolkit.RELAY_NOTE] if route.toolkit else []
        notes += [STANDALONE] if is_profile(home) else []
        commands = [gateway_command(home), *_sender_commands(setup, route), commands[0]]
    return [runnable(command, home) for command in commands]


def _sender_commands(setup: Installed, route: Route) -> list[str]:
    state = ["--state-dir", route.state_dir]
    if route.toolkit:
        return [shlex.join(["gjc-sdk", "relay", *state])]
    first, *others = setup.repos
    more = [word for repo in others for word in ("--repo", repo)]
    return [setup.gjc_options.command_line(first)("watch", flags=[*more, "--forward", *state])]


def _leave_route(route: Route, editor: Editor) -> list[tuple[str, ...]]:
    """Plan the route's end, and return the settings that routes added since depend on."""
    routes.remove_senders(editor)
    editor.plan.notes.append(f"Stop the sender. What it keeps in {route.state_dir} stays.")
    if not (others := routes.other_routes(editor, routes.name_of(route))):
        return []
    config = editor.settings(CONFIG)
    if config.get(toolsets.WEBHOOK) == [routes.server_of(route)]:
        # With no listed server left, Hermes would offer those routes every server.
        config.set(toolsets.WEBHOOK, [toolsets.NO_SERVERS])
    editor.plan.notes.append(
        f"The webhook listener stays for {', '.join(others)}. "
        f"Choose their tools in {'.'.join(toolsets.WEBHOOK)}."
    )
    return [routes.ENABLED, routes.HOST_KEY, routes.PORT_KEY, toolsets.WEBHOOK]
