"""Whether word of a question would reach the person now: the gateway, the chat and the watcher."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gjc_sdk._base.files import is_locked
from gjc_sdk._base.json import JsonObject, object_at, text_at
from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes import chats, watched
from gjc_sdk.hermes.commands import gateway_command
from gjc_sdk.hermes.editor import Editor
from gjc_sdk.hermes.findings import Finding
from gjc_sdk.hermes.record import Installed
from gjc_sdk.hermes.settings import CONFIG, lookup, variables
from gjc_sdk.notices.targets import Chat
from gjc_sdk.watch.queues import WatchQueues
from gjc_sdk.webhook.outbox import FILE_NAME, Outbox, has_sender

_HUNG_SECONDS = 30


def findings(editor: Editor) -> Iterator[Finding]:
    setup, home = editor.installed, editor.home
    # A gateway holds this lock, which unlike its other files does not outlast a crash.
    is_up = is_locked(home / "gateway.lock")
    if setup.notices and not is_up:
        yield Finding(
            "broken",
            "gateway_down",
            f"Hermes's gateway is not running. Run `{gateway_command(home)}`, or "
            "`hermes gateway install` to have it start at each login.",
        )
    for target in setup.targets:
        if (chat := chats.chat_in(target)) is not None:
            yield from _chat(chat, editor, editor.peek("gateway_state.json") if is_up else None)
    if setup.notices:
        try:
            chats.to_send_to(setup.notices.deliver, home)
        except UsageError as error:
            yield Finding("broken", "no_target", error.message)
    if setup.watcher_dir is not None:
        yield from _watcher(setup, Path(setup.watcher_dir), is_up)
        yield from _outbox(Path(setup.watcher_dir))


def _chat(chat: Chat, editor: Editor, gateway: JsonObject | None) -> Iterator[Finding]:
    name, said = chat.platform, object_at(gateway, "platforms", chat.platform)
    if not (said if gateway is not None else _is_named(name, editor)):
        message = f"Hermes has not set {name} up. Run `hermes gateway setup`, and restart it."
        yield Finding("broken", "platform_missing", message)
    elif gateway is not None and said.get("state") != "connected":
        cause = excerpt(scrub(text_at(said, "error_message") or str(said.get("state"))))
        yield Finding("broken", "platform_down", f"The gateway is not connected to {name}: {cause}")
    elif chat.id is None and chats.home_channel(name, editor.home) is None:
        message = f"Hermes's settings name no home channel for {name}. Send /sethome in the chat."
        yield Finding("broken", "no_target", message)


def _is_named(platform: str, editor: Editor) -> bool:
    """Only a running gateway knows whether a platform works. Its settings must at least name it."""
    config = editor.settings(CONFIG).data
    tables = (config, lookup(config, "gateway"), editor.peek("gateway.json"))
    prefix = {"sms": "TWILIO", "homeassistant": "HASS", "qqbot": "QQ"}.get(
        platform, platform.upper()
    )
    return any(lookup(table, "platforms", platform) for table in tables) or any(
        value and name.startswith(f"{prefix}_") for name, value in variables(editor.home).items()
    )


def _watcher(setup: Installed, state_dir: Path, is_up: bool) -> Iterator[Finding]:
    queues = ["watch:all"]
    with suppress(UsageError):  # A repository that is gone has a finding of its own.
        queues += WatchQueues(watched.areas(setup)).names
    is_running = any(has_sender(state_dir, name) for name in queues)
    if is_running and setup.notices and not is_locked(state_dir / watched.LOCK):
        message = f"A watcher of yours uses {state_dir}, and keeps the gateway's from it. Stop it."
        yield Finding("broken", "watcher_down", message)
    elif is_running and is_locked(state_dir / watched.LOCK) and _is_hung(state_dir):
        message = "The watcher hangs. If the gateway does not soon replace it, restart the gateway."
        yield Finding("broken", "watcher_down", message)
    elif not is_running:
        advice = "It starts with the gateway."
        if is_up:
            advice = f"Restart the gateway. If that does not help, read {state_dir / watched.LOG}."
        yield Finding("broken", "watcher_down", f"No watcher is running. {advice}")


def _is_hung(state_dir: Path) -> bool:
    pulse = state_dir / watched.PULSE
    return pulse.exists() and time.time() - pulse.stat().st_mtime > _HUNG_SECONDS


def _outbox(state_dir: Path) -> Iterator[Finding]:
    if not (state_dir / FILE_NAME).exists():
        return
    with Outbox(state_dir) as outbox:
        letters = [letter for letter in outbox.letters() if letter.attempts]
    if letters:
        yield Finding(
            "broken" if any(letter.state == "pending" for letter in letters) else "warning",
            "not_delivered",
            f"Events wait in the outbox ({letters[-1].detail}). "
            f"See `gjc-sdk outbox list --state-dir {shlex.quote(str(state_dir))}`.",
        )
