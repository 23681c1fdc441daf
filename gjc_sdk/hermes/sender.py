"""The other end of the route: the sender's file, and the commands that start it."""

from __future__ import annotations

import shlex
from pathlib import Path

import attrs

from gjc_sdk.errors import UsageError
from gjc_sdk.hermes.changes import PRIVATE, content_of
from gjc_sdk.hermes.editor import Editor
from gjc_sdk.hermes.record import Installed, Route
from gjc_sdk.hermes.route import url_of
from gjc_sdk.watch import EventType
from gjc_sdk.webhook.settings import FILE_NAME, Settings, file_content, load_settings

# Each event costs a run of the model and a message, so routine progress is left out at first.
_WORTH_A_MESSAGE = (
    EventType.QUESTION_OPENED,
    EventType.WORK_FINISHED,
    EventType.NO_PROGRESS,
    EventType.CONTEXT_NEARLY_FULL,
    EventType.SESSION_ENDED,
    EventType.SESSION_RESTARTED,
    EventType.SIGHT_LOST,
    EventType.SIGHT_REGAINED,
)


def file_of(route: Route) -> Path:
    return Path(route.state_dir, FILE_NAME)


def read(route: Route) -> Settings | None:
    return load_settings(file_of(route), environ={}) if file_of(route).exists() else None


def place(editor: Editor, route: Route, secret: str) -> None:
    """Point the sender's file at the route, and keep what the operator tuned in it."""
    path, url, old = file_of(route), url_of(route), editor.installed.route
    before = content_of(path)
    if old is not None and file_of(old) != path:
        take_out(editor, old)
        editor.plan.notes.append(f"Events still waiting in {old.state_dir} stay there.")
    kept = _ours(route, [url, *([url_of(old)] if old else [])])
    if before is not None and kept is None:
        editor.plan.conflict(path, f"{path} is another receiver's, unreadable or open to others.")
    events = () if route.toolkit else tuple(map(str, _WORTH_A_MESSAGE))
    base = kept or Settings(url=url, secret=secret, events=events)
    wanted = attrs.evolve(base, url=url, secret=secret, signature="hermes", target="webhook")
    if wanted != kept:
        editor.plan.write(path, before, file_content(wanted), mode=PRIVATE)


def take_out(editor: Editor, route: Route) -> None:
    path = file_of(route)
    if _ours(route, [url_of(route)]):
        editor.plan.write(path, content_of(path), None)
    elif path.exists():
        editor.plan.notes.append(f"{path} was changed since, so it stays.")


def _ours(route: Route, urls: list[str]) -> Settings | None:
    try:
        found = read(route)
    except UsageError as error:
        if error.code == "unsupported_version":
            raise
        return None
    return found if found and found.url in urls else None


def commands(setup: Installed, route: Route) -> list[str]:
    state = ["--state-dir", route.state_dir]
    if route.toolkit:
        return [shlex.join(["gjc-sdk", "relay", *state])]
    return [
        setup.reach.command_line(repo)("watch", flags=["--forward", *state]) for repo in setup.repos
    ]
