"""A file that keeps progress across crashes: versioned, written whole, and used by one process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import attrs

from gjc_sdk._base.files import exclusively, read_text, write_atomically, writing_to
from gjc_sdk._base.json import JsonObject, dumps
from gjc_sdk._base.records import parse_document
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import UsageError

IN_USE = "file_in_use"

_MAX_BYTES = 256 * 2**20


class HasDocument(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


D = TypeVar("D", bound=HasDocument)


@attrs.frozen
class SavedFile(Generic[D]):
    """One document on disk, which only its user can read.

    Attributes:
        read: Makes the record of the parsed JSON, or raises `UsageError`.
        advice: What to do about a file that cannot be used.
        guard: Turns a failure to write into an error.
    """

    path: Path
    read: Callable[[Any], D]
    advice: str = ""
    guard: Callable[[Path], AbstractContextManager[None]] = writing_to

    def load(self, *, may_be_empty: bool = False) -> D | None:
        """Return what is saved. A file that the user names may be empty, as from `mktemp`."""
        if not self.path.exists():
            return None
        text = read_text(self.path, limit=_MAX_BYTES)
        if may_be_empty and not text.strip():
            return None
        try:
            return self.read(parse_document(text))
        except UsageError as error:
            message = f"Cannot use {self.path}, which was left untouched. {error.message}"
            raise UsageError(error.code, f"{message} {self.advice}".rstrip()) from None

    def save(self, record: D) -> None:
        self.save_document(record.to_dict())

    def save_document(self, document: JsonObject) -> None:
        with self.guard(self.path):
            write_atomically(self.path, dumps(document) + b"\n", mode=0o600)


@contextmanager
def locked(lock: Path, what: str, advice: str = "Wait for that one to end.") -> Iterator[None]:
    """Keep other processes from `what`. A save replaces its file, so the lock is one beside it."""
    taken = UsageError(
        IN_USE,
        f"Another process is working on {excerpt(what, 300)}. {advice}",
        certainty="not-applied",
    )
    with ExitStack() as stack:
        with writing_to(lock):
            lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(exclusively(lock, taken))
        yield
