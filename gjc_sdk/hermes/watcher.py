"""The watcher that the plugin runs beside Hermes's gateway.

It reads one line of JSON that says how to run Hermes. It leaves when its input closes, or when an
install has changed what it should do, and the plugin then starts another.
"""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
import signal
import sys
from contextlib import aclosing, suppress
from functools import partial
from logging.handlers import RotatingFileHandler
from pathlib import Path

import attrs

from gjc_sdk._base.files import make_private
from gjc_sdk._base.json import JsonObject
from gjc_sdk.client import AsyncClient
from gjc_sdk.core.driving import ANSWER
from gjc_sdk.errors import GjcError
from gjc_sdk.hermes import chats, watched
from gjc_sdk.hermes.changes import content_of
from gjc_sdk.hermes.record import RECORD, Installed, read_record
from gjc_sdk.hermes.settings import is_profile
from gjc_sdk.notices.receiver import ChatReceiver
from gjc_sdk.notices.reminders import Reminders
from gjc_sdk.notices.sending import Messenger
from gjc_sdk.storage.saved import locked
from gjc_sdk.watch.queues import WatchQueues
from gjc_sdk.webhook.forwarder import deliver
from gjc_sdk.webhook.receiver import Receiver
from gjc_sdk.webhook.settings import Settings, find_settings

_WATCH = inspect.unwrap(AsyncClient.watch).__kwdefaults__ or {}
_POLL_SECONDS = 1.0
_LOG_BYTES = 2**20

_log = logging.getLogger("gjc_sdk")


async def _watch(home: Path, setup: Installed, state_dir: Path, orders: JsonObject) -> None:
    def connect(repo: str) -> AsyncClient:
        return AsyncClient(repo, **attrs.asdict(setup.gjc_options))

    (first, *others), covered = watched.roots(setup), watched.areas(setup)
    reminders = Reminders(connect, covered, state_dir, _WATCH["no_progress_after"])
    to: Settings | Receiver
    if setup.notices is None:
        to = find_settings(None, state_dir)
    else:
        # Without it, Hermes would go to whichever profile has been made the active one since.
        profile = [] if is_profile(home) else ["-p", "default"]
        messenger = Messenger([*orders["hermes"], *profile], orders["env"])
        chat = partial(chats.to_send_to, setup.notices.deliver, home)
        to = ChatReceiver(reminders, messenger, chat, can_reply=ANSWER in setup.allow)
    queues = WatchQueues(covered)
    # It has the name of `watch --forward`, so that either goes on where the other stopped.
    async with (
        connect(first) as gjc,
        aclosing(
            gjc.watch(scope=watched.scope(setup), repos=others, state_dir=state_dir, name="forward")
        ) as changes,
        aclosing(reminders.among(changes)) as events,
    ):
        await deliver(events, to, state_dir, queues.names[0], _POLL_SECONDS, kin=queues)


async def _serve(home: Path, record: bytes | None, pulse: Path, work: asyncio.Future[None]) -> None:
    loop = asyncio.get_running_loop()
    leave = asyncio.Event()

    def on_closed() -> None:
        loop.remove_reader(sys.stdin)
        leave.set()

    loop.add_reader(sys.stdin, on_closed)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, leave.set)
    while not (work.done() or leave.is_set()) and content_of(home / RECORD) == record:
        with suppress(OSError):
            pulse.touch()
        await asyncio.wait([work], timeout=_POLL_SECONDS)
    work.cancel()
    await asyncio.wait([work])
    if not work.cancelled():
        work.result()


async def main(home: Path) -> int:
    orders, record = json.loads(sys.stdin.readline()), content_of(home / RECORD)
    setup = read_record(home / RECORD)
    if setup is None or setup.watcher_dir is None:
        return 1
    make_private(state_dir := Path(setup.watcher_dir))
    handler = RotatingFileHandler(state_dir / watched.LOG, maxBytes=_LOG_BYTES, backupCount=1)
    logging.basicConfig(format="%(asctime)s %(message)s", handlers=[handler])
    _log.setLevel(logging.INFO)
    try:
        with locked(state_dir / watched.LOCK, "Hermes's notices"):
            _log.info("The watcher starts.")
            work = asyncio.create_task(_watch(home, setup, state_dir, orders))
            await _serve(home, record, state_dir / watched.PULSE, work)
    except GjcError as error:
        _log.error("The watcher stops (%s). %s", error.code, error.message)
        return 1
    _log.info("The watcher was stopped.")
    return 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(Path(sys.argv[1]))))
