"""A test's handle on one simulated session."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ._program import cursors, host, queries, scenarios, turns
from ._program.codec import now
from ._program.session import APPLIED, Session
from ._program.store import Store
from ._records import Call, call_from


class SimulatedSession:
    """One session of a `Simulator`. No fault affects what you read from it.

    Attributes:
        id: The session's id.
        cwd: Its directory, with symbolic links resolved.
    """

    def __init__(self, store: Store, session_id: str, cwd: str) -> None:
        self._store = store
        self.id = session_id
        self.cwd = Path(cwd)

    def __repr__(self) -> str:
        return f"SimulatedSession(id={self.id!r}, cwd={str(self.cwd)!r})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SimulatedSession):
            return NotImplemented
        return (self._store, self.id) == (other._store, other.id)

    def __hash__(self) -> int:
        return hash(self.id)

    def load(self, scenario: str) -> None:
        """Put the session in a recorded state. Its host stays the same."""
        with self._opened() as session:
            scenarios.load(session, scenario)

    def items(self, query: str) -> list[Any]:
        """The host's items for a query now, before any paging or removal of keys."""
        with self._opened() as session:
            return queries.items(session, query)

    def set(self, query: str, items: Iterable[Any]) -> None:
        """Make a query return these items. They can be any JSON values."""
        with self._opened() as session:
            session.put(query, list(items))

    def update(self, query: str, /, **keys: object) -> None:
        """Merge keys into the one item of a query such as `context.get`."""
        with self._opened() as session:
            session.merge(query, **keys)

    @property
    def row(self) -> dict[str, Any]:
        """The broker's row for the session now."""
        with self._opened() as session:
            return session.row

    def set_row(self, **keys: object) -> None:
        """Override keys of the row, until the host restarts."""
        with self._opened() as session:
            session.note(overrides=session.data["overrides"] | keys)

    def say(self, text: str, role: str = "assistant") -> str:
        """Append an entry to the transcript, and return its id."""
        with self._opened() as session:
            return session.say(role, text)

    def applied(self, name: str | None = None) -> list[Call]:
        """The controls and lifecycle operations that took effect here, oldest first.

        A call that was refused, repeated under its key or had nothing to do is left out.
        """
        return [call_from(call) for call in self.items(APPLIED) if name in (None, call["name"])]

    def ask(
        self,
        question: str,
        options: Sequence[str] = ("Yes", "No"),
        *,
        approval: bool = False,
        multi: bool = False,
    ) -> str:
        """Open a gate, and return its id. The session streams until it is answered.

        A terminal's session asks on its screen instead, where `multi` allows several choices.
        """
        with self._opened() as session:
            return turns.ask(session, question, list(options), approval=approval, multi=multi)

    def finish_turn(self) -> None:
        """End the running turn as it was scripted. With no turn, just stop streaming."""
        with self._opened() as session:
            turns.finish(session, now())

    def kill(self) -> None:
        """End the host as a crash does. The row stays listed, with `live` false."""
        with self._opened() as session:
            session.stop_host(closed=False)

    def close(self) -> None:
        """End the host in good order. The session can be resumed; on 0.12 it loses its row."""
        with self._opened() as session:
            session.stop_host(closed=True)

    def freeze(self) -> None:
        """Stop the host as SIGSTOP does. Its row stays live, and calls to it wait."""
        with self._opened() as session:
            session.note(frozen=True)

    def thaw(self) -> None:
        """Let a frozen host go on, and answer the calls that still wait."""
        with self._opened() as session:
            session.note(frozen=False)

    @property
    def open_cursors(self) -> int:
        """How many cursors clients have left open. At 128 the host refuses to open another."""
        with self._opened() as session:
            return len(cursors.held(session))

    def restart(self) -> None:
        """Give the session a new host, with a new pid, generation and incarnation.

        Cursors are lost, the running turn fails, and pending gates are quarantined.
        """
        with self._opened() as session:
            host.restart(session)

    def _opened(self) -> AbstractContextManager[Session]:
        return host.opened(self._store, self.id)
