"""The receiver that turns each event of the outbox into a notice in a chat.

A notice is written when it is sent, so one that waited for the chat says what is true by then.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gjc_sdk._base.time import now
from gjc_sdk.core import command_line, locate
from gjc_sdk.errors import GjcError
from gjc_sdk.notices import choosing, texts
from gjc_sdk.notices.questions import Question
from gjc_sdk.notices.reminders import Reminders, name_of
from gjc_sdk.notices.sending import Messenger
from gjc_sdk.notices.targets import Chat
from gjc_sdk.tasks.orders import QueueFolder
from gjc_sdk.tasks.report import TaskReport, report_on
from gjc_sdk.tasks.store import TaskFolder, saved_specs
from gjc_sdk.watch.events import EventType, WatchEvent
from gjc_sdk.webhook.message import Message
from gjc_sdk.webhook.outbox import Parcel, Queue
from gjc_sdk.webhook.receiver import Pace
from gjc_sdk.webhook.targets import SendResult

_DONE = SendResult("delivered")


class ChatReceiver:
    """`chat` says where notices go just now, or raises why they can go nowhere."""

    address = "hermes send"
    # Each try starts a Hermes, which takes about a second of CPU.
    pace = Pace(rate_limit=20, backoff=5.0, max_backoff=60.0, max_events=100_000)

    def __init__(
        self,
        reminders: Reminders,
        messenger: Messenger,
        chat: Callable[[], Chat],
        *,
        can_reply: bool,
    ) -> None:
        self._reminders = reminders
        self._questions = reminders.questions
        self._messenger = messenger
        self._chat = chat
        self._can_reply = can_reply

    def wants(self, message: Message) -> bool:
        event = WatchEvent.from_dict(message.payload)
        if choosing.is_wanted(event) and event.type in choosing.TURNS:
            return choosing.is_unattended(event, self._reminders.behind(event), self._questions)
        return choosing.is_wanted(event)

    async def deliver(self, parcel: Parcel, queue: Queue) -> SendResult:
        try:
            event = WatchEvent.from_json(parcel.body)
        except GjcError as error:
            return SendResult("refused", error.message)
        try:
            if event.type in choosing.QUESTIONS:
                await self._ask(event, self._questions.latest(event.session_id, event.gate_id))
            else:
                await self._messenger.send(self._chat(), self._text(event))
        except GjcError as error:
            # A notice that comes twice does less harm than one that never comes.
            return SendResult("pending", error.message)
        return _DONE

    async def aclose(self) -> None:
        pass

    async def _ask(self, event: WatchEvent, question: Question | None) -> None:
        if question is None:  # Its words could not be read, or it closed over a day ago.
            if (snap := await self._reminders.note_question(event, afresh=True)) is None:
                await self._messenger.send(self._chat(), texts.of_unread_question(event))
            elif found := self._questions.latest(snap.session_id, event.gate_id):
                await self._ask(event, found)
            return
        # Of all the times that it was raised while the chat was down, one is enough.
        if question.told_at and event.observed_at < question.told_at <= now():
            return
        is_open, _ = await self._reminders.recheck(question)
        if is_open is not False:
            text = texts.of_question(question, is_sure=bool(is_open), can_reply=self._can_reply)
            chat = await self._messenger.send(self._chat(), text)
            # The pauses grow from when the person first heard of it.
            again = {} if question.told_at else {"raised": 1}
            self._questions.change(question.id, chat=chat, told_at=now(), **again)

    def _text(self, event: WatchEvent) -> str:
        if event.type is EventType.QUEUE_ENDED:
            return texts.of_queue(event, self._reports(event))
        if event.type is EventType.TASK_ENDED:
            same = (task for task in self._reports(event) if task.status is event.status)
            return texts.of_task(event, next(same, None))
        snap = self._reminders.behind(event)
        name = event.task or (event.session_id and name_of(event.session_id, snap))
        return texts.of_session(event, name, snap)

    def _reports(self, event: WatchEvent) -> list[TaskReport]:
        """Read what is saved of the tasks that have ended. A notice goes out without that too."""
        with suppress(GjcError):
            folders = []
            if event.task and (place := locate(event.repo)):
                specs = (spec for spec in saved_specs(place.root) if spec.name == event.task)
                folders = [TaskFolder(spec, place.common_dir) for spec in specs]
            elif event.queue and (orders := QueueFolder.of(Path(event.queue)).orders.load()):
                folders = [f for f in orders.folders() if f.spec.name in orders.wanted]
            spell = command_line(self._reminders.connect(event.repo))
            return [report_on(folder.load(), spell) for folder in folders]
        return []
