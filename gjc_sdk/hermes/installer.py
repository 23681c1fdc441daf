"""Installing into a Hermes home, and leaving it again."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import aclosing, nullcontext, suppress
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
from gjc_sdk.core.driving import ANSWER
from gjc_sdk.errors import GjcError, SetupError, UsageError
from gjc_sdk.hermes import chats, findings, origins, plugin_files, revoking, servers, skills
from gjc_sdk.hermes import coordinator as coordinators
from gjc_sdk.hermes import route as routes
from gjc_sdk.hermes.changes import InstallChanges, file_errors
from gjc_sdk.hermes.chats import NoticeOptions
from gjc_sdk.hermes.commands import STANDALONE, gateway_command, runnable
from gjc_sdk.hermes.coordinator import CoordinatorOptions
from gjc_sdk.hermes.editor import ConfigEntry, Editor, plan_for
from gjc_sdk.hermes.record import Installed, Notices, Route
from gjc_sdk.hermes.route import RouteOptions
from gjc_sdk.hermes.settings import CONFIG, absolute, effective_home, is_profile
from gjc_sdk.mcp.roots import GjcOptions, checked_root
from gjc_sdk.mcp.tasks import DAILY_TASKS, TaskLimits
from gjc_sdk.toolkit import setup as toolkit

_IGNORING_SECONDS = 30.0


def install(
    repos: Sequence[StrPath] = (),
    *,
    everywhere: bool | None = None,
    home: StrPath | None = None,
    profile: str | None = None,
    gjc: StrPath | None = None,
    agent_dir: StrPath | None = None,
    transport: TransportName | None = None,
    allow: Sequence[str] | None = None,
    tasks: TaskLimits | None = None,
    ask: bool | None = None,
    grants: Mapping[str, str] | None = None,
    coordinator: CoordinatorOptions | None = None,
    unattended: NoticeOptions | RouteOptions | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> InstallChanges:
    """Give Hermes the skills and the tools. What is not passed stays as installed.

    Args:
        repos: The repositories that Hermes may read; at first, the working directory's.
        everywhere: Let it read every session of this machine. Naming `repos` ends that.
        home: Hermes's home. Else `HERMES_HOME`, else `~/.hermes`.
        profile: One of its profiles. Else the active one.
        gjc: GJC's program. At first `GJC_BIN`, else `gjc` on `PATH`.
        transport: How the tools reach GJC, as for `Client`. At first `auto`.
        allow: The operations that get write tools, such as `turn.prompt`. At first there are
            none, and an empty list takes them away. That also ends `tasks`, makes the Coordinator
            and what `grants` added read-only, and is done even if the rest of the install fails.
        tasks: Add the tools that start and revise tasks, within these limits.
        ask: Have Hermes put each write to the person.
        grants: What runs of an origin get, such as `{"cron": "read"}`: `none`, `read`, or
            `write` for all that is installed. Unless named, a terminal or a chat gets `write`,
            our route `read`, and any other `none`.
        coordinator: Also register GJC's Coordinator, with instructions for it.
        unattended: Have the gateway run a watcher, which sends notices to a chat, or else wakes
            the model through a webhook route. The one replaces the other.
        force: Replace what was edited, is not ours or does not parse, and keep copies.
        dry_run: Only say what would change.

    Raises:
        UsageError: With the code `conflict` or `invalid_config`, if the install would
            overwrite something of yours. Nothing was changed.
        SetupError: If the tools could not work with this GJC. Nothing was changed.
    """
    plan = plan_for(effective_home(home, profile), force=force, dry_run=dry_run)
    revokes = allow is not None and not allow
    guard = revoking.whatever_fails(plan.directory, reads_too=False)
    with guard if revokes and not dry_run else nullcontext(), file_errors(), plan:
        editor = Editor(plan, start_anew=force)
        old, (notices, route) = editor.installed, _night(unattended, editor)
        key = old.coordinator
        if coordinator is not None:
            key = coordinator.server_key or key or skills.COORDINATOR_KEY
        elif key and (revokes or old.is_revoked):
            coordinator = CoordinatorOptions()
        if everywhere is None:
            everywhere = old.everywhere and not repos
        operations = old.allow if allow is None else servers.operations(allow)
        tasks = _task_limits(tasks, None if revokes else old.tasks)
        if ask and not (operations or tasks or key):
            message = "--ask needs --allow or --max-task-cost, to say which writes."
            raise UsageError("invalid_argument", message)
        setup = Installed(
            allow=operations,
            tasks=tasks,
            ask=old.ask if ask is None else ask,
            everywhere=everywhere,
            grants={
                **origins.carried_over(old, editor.settings(CONFIG).data),
                **(origins.without_writes(old.grants) if revokes else old.grants),
                **origins.checked(grants or {}, old),
            },
            coordinator=key,
            route=route,
            notices=notices,
        )
        # Whoever comes for the toolkit's route may have no GJC at all.
        if (
            repos
            or everywhere
            or old.has_tools
            or key
            or setup.write_tools
            or notices
            or not (route and route.toolkit)
        ):
            # The Coordinator works only in repositories that are named.
            roots = _roots(repos, editor) if repos or key or not everywhere else old.repos
            options = _gjc_options(gjc, agent_dir, transport, old.gjc_options)
            place = roots[0] if roots else str(Path.cwd())
            options = servers.run_now(_tried(options, place, transport is not None, plan.notes))
            setup = attrs.evolve(setup, repos=roots, gjc_options=options)
        plan.notes.extend(_taken_away(old, setup))
        entries = _entries(setup, coordinator, editor)
        if route is not None:
            secret = routes.secret_for(route, editor)
            entries += routes.entries(route, secret, editor)
            routes.place_sender(editor, route, secret)
        keeping = _leave_route(old.route, editor) if old.route and not route else ()
        editor.install(setup, _skill_files(setup, editor), entries, keeping, revokes=revokes)
        changes = plan.apply(_advise(setup, editor))
    if key is None or dry_run:
        return changes
    return attrs.evolve(changes, notes=(*changes.notes, *servers.run_now(_ignore(setup.repos))))


def _taken_away(old: Installed, new: Installed) -> Iterator[str]:
    if not new.allow:
        return
    if lost := [operation for operation in old.allow if operation not in new.allow]:
        yield f"--allow replaces the earlier list, so Hermes loses {', '.join(lost)}."
    if old.has_scripts and not new.has_scripts:
        yield "The author skill and the scripts go, since they would get round --ask and the caps."


def _task_limits(new: TaskLimits | None, old: TaskLimits | None) -> TaskLimits | None:
    if new is None or old is None:
        return new or old
    commands, most = new.commands or old.commands, new.max_daily_tasks or old.max_daily_tasks
    return attrs.evolve(new, commands=commands, max_daily_tasks=most)


def _night(
    options: NoticeOptions | RouteOptions | None, editor: Editor
) -> tuple[Notices | None, Route | None]:
    """GJC's events go one way or the other. A route for the toolkit's can stand beside notices."""
    old = editor.installed
    if isinstance(options, NoticeOptions):
        route = routes.resolve(None, editor) if old.route and old.route.toolkit else None
        return chats.resolve(options, old, editor.home), route
    route = routes.resolve(options, editor)
    return None if route and not route.toolkit else old.notices, route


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

    Hermes loses the tools even if the rest fails.

    Args:
        force: Also remove skills that were edited, and keep copies.
    """
    plan = plan_for(effective_home(home, profile), force=force, dry_run=dry_run)
    guard = revoking.whatever_fails(plan.directory, reads_too=True)
    with nullcontext() if dry_run else guard, file_errors(), plan:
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
    files = skills.for_home(
        names, editor.home / "skills", setup.coordinator, launched=setup.has_scripts
    )
    return files | (skills.launchers(setup.gjc_options) if setup.has_scripts else {})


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
    """Return a way to GJC that can work. Hermes would offer useless tools without a word."""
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


def _entries(
    setup: Installed, options: CoordinatorOptions | None, editor: Editor
) -> list[ConfigEntry]:
    config, notes = editor.settings(CONFIG), editor.plan.notes
    listed = config.get(plugin_files.ENABLED)
    plugins = list(listed) if isinstance(listed, list) else []
    plugins += [] if plugin_files.NAME in plugins else [plugin_files.NAME]
    entries = [ConfigEntry(CONFIG, plugin_files.ENABLED, plugins, shared=True, takes_over=True)]
    if setup.coordinator or (setup.route and setup.route.toolkit):
        wait = config.get(servers.DISCOVERY)
        wait = wait if servers.waits_long_enough(wait) else servers.DISCOVERY_SECONDS
        entries.append(ConfigEntry(CONFIG, servers.DISCOVERY, wait, shared=True, takes_over=True))
    if setup.coordinator and setup.gjc_options.gjc:
        path = ("mcp_servers", setup.coordinator)
        found = config.get(path)
        options = options or coordinators.as_installed(found)
        gjc = plugin_files.guarded(setup.gjc_options.gjc, editor.home)
        block = coordinators.block(
            options, setup.repos, gjc, setup.gjc_options.agent_dir, found, notes
        )
        # GJC's installer and ours share the block: each replaces one whose signature fits.
        entries.append(ConfigEntry(CONFIG, path, block, takes_over=coordinators.is_signed(found)))
        classes = object_at(block, "env").get(coordinators.MUTATIONS)
        notes.append(f"The Coordinator {f'may change: {classes}' if classes else 'is read-only'}.")
    return entries


def _advise(setup: Installed, editor: Editor) -> list[str]:
    """Note what is left to the operator, and return the commands to run next."""
    home, route, notes = editor.home, setup.route, editor.plan.notes
    if setup.has_tools:
        where = "this whole machine" if setup.everywhere else ", ".join(setup.repos)
        notes.append(f"Hermes may read the sessions of {where}.")
        named = ", ".join(f"{origin}={level}" for origin, level in setup.grants.items())
        notes.append(
            "A terminal or a chat gets the tools. Cron jobs and your own webhook routes do not"
            + (f", except as you have granted: {named}." if named else ".")
        )
    if setup.write_tools:
        tools = ", ".join(plugin_files.PREFIX + name for name in setup.write_tools)
        asks = " Each write is put to you first." if setup.ask else ""
        notes.append(f"It has the write tools {tools}.{asks}")
    if setup.tasks:
        listed = "; ".join(setup.tasks.commands) or "none"
        notes.append(
            f"It may start {setup.tasks.max_daily_tasks or DAILY_TASKS} tasks a day, and each may "
            f"cost up to {setup.tasks.max_cost:g}. A check or set-up is put to you first, unless "
            f"you have named it with --task-command: {listed}."
        )
    notes.append("The plugin obeys new limits at once. All else needs a restart of Hermes.")
    notes += [runnable(f.message, home) for f in findings.in_settings(setup, editor)]
    commands = ["gjc-sdk hermes check", "hermes chat -q 'What are my GJC sessions doing?'"]
    if route or setup.notices:
        notes += [STANDALONE] if is_profile(home) else []
        commands = [gateway_command(home), commands[0]]
    if setup.watcher_dir:
        notes += [runnable(note, home) for note in _watcher_notes(setup)]
    if route and route.toolkit:
        notes.append(toolkit.RELAY_NOTE)
        commands.insert(1, shlex.join(["gjc-sdk", "relay", "--state-dir", route.state_dir]))
    return [runnable(command, home) for command in commands]


def _watcher_notes(setup: Installed) -> Iterator[str]:
    yield (
        "The watcher starts with the gateway. To have both come back after a reboot, run "
        "`hermes gateway install`."
    )
    if not setup.notices:
        yield (
            "Each event wakes Hermes's model, and nothing tells whether its message was sent. "
            "For notices that are kept until then, install with --unattended --deliver CHAT alone."
        )
    elif ANSWER not in setup.allow:
        yield f"To answer questions from the chat, add --allow {ANSWER}."


def _leave_route(route: Route, editor: Editor) -> list[tuple[str, ...]]:
    """Plan the route's end, and return the settings that routes added since depend on."""
    routes.remove_senders(editor)
    editor.plan.notes.append(
        f"Stop any sender that you started. What it keeps in {route.state_dir} stays."
    )
    others = routes.other_routes(editor, routes.name_of(route))
    # An install leaves the host alone if the user's routes were there first.
    if not others or all(placed.path != routes.HOST_KEY for placed in editor.installed.entries):
        return []
    editor.plan.notes.append(f"The webhook listener stays for {', '.join(others)}.")
    return [routes.ENABLED, routes.HOST_KEY, routes.PORT_KEY]
