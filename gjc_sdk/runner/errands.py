"""What the runner does for its caller on the side, so that a slow caller delays no limit."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any

from gjc_sdk._base.clients import call_back
from gjc_sdk._base.time import uninterrupted
from gjc_sdk.core import Gate, Reply, items_of
from gjc_sdk.core.driving import Seen, TurnResult
from gjc_sdk.errors import GjcError, UncertainError
from gjc_sdk.runner.way import Terms, Way


class Errands:
    """Tells the caller the news, and puts questions to it, one at a time."""

    def __init__(self, way: Way[Any], terms: Terms) -> None:
        self._way = way
        self._terms = terms
        self._telling = asyncio.Lock()
        self._teller: asyncio.Task[None] | None = None
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._answered: set[str] = set()
        self._declined: set[str] = set()

    def start(self) -> None:
        """Begin with a turn, whose news may come from another source than the last one's."""
        if self._teller is not None:
            self._teller.cancel()
        # A resumed session numbers its questions anew.
        self._asking, self._answered, self._declined = {}, set(), set()
        self._teller = self._beside(self._keep_telling())

    async def aclose(self) -> None:
        await _end([*self._asking.values(), *filter(None, [self._teller])])
        self._asking, self._teller = {}, None  # Their tracebacks would keep the call in memory.

    async def stop_asking(self) -> None:
        await _end(list(self._asking.values()))

    async def catch_up(self) -> None:
        """Return once the caller has had all the news, or raise what a callback raised."""
        async with self._telling:
            self.check()
            await self._way.tell()

    def check(self) -> None:
        """Raise what a callback raised."""
        for task in (self._teller, *self._asking.values()):
            if task is not None and task.done() and not task.cancelled():
                task.result()

    def is_left_waiting(self, seen: Seen[TurnResult]) -> bool:
        """Put a look's question to the caller. Say whether one waits that will get no answer."""
        pending = seen.result.pending
        gates = [gate for gate in items_of(pending) if gate.answerable]
        if pending.get() is not None:
            for gate_id in self._asking.keys() - {gate.id for gate in gates} - self._answered:
                self._asking[gate_id].cancel()  # It was answered elsewhere.
        if not seen.facts.asks or not all(task.done() for task in self._asking.values()):
            return False
        if self._terms.on_question is None or not gates:
            return True
        if self._declined & {gate.id for gate in gates}:
            return True
        if (gate := next((g for g in gates if g.id not in self._answered), None)) is not None:
            self._asking[gate.id] = self._beside(self._ask(gate))
        return False

    async def answer_to(self, gate: Gate) -> Reply | None:
        """Get the caller's answer. One that it has declined to give is not asked for again."""
        on_question = self._terms.on_question
        if on_question is None or gate.id in self._declined:
            return None
        if (answer := await call_back(on_question, gate, may_block=True)) is None:
            self._declined.add(gate.id)
        return answer

    def _beside(self, errand: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(errand)
        task.add_done_callback(lambda _: self._way.alarm.ring())
        return task

    async def _keep_telling(self) -> None:
        while True:
            await self._way.news.wait()
            async with self._telling:
                await self._way.tell()

    async def _ask(self, gate: Gate) -> None:
        if (answer := await self.answer_to(gate)) is None:
            return
        self._answered.add(gate.id)
        try:
            await self._way.answer(gate, answer)
        except UncertainError:
            self._declined.add(gate.id)  # It is not answered twice. The next look tells.
        except GjcError as error:
            if error.code != "gate_not_pending":
                raise


async def _end(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await uninterrupted(asyncio.gather(*tasks, return_exceptions=True))
