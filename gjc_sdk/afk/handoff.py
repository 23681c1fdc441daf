"""The handoff file: the task going in, and the runner's notes coming out.

It only looks like XML. Issue text and comments are pasted in unescaped, so they can hold any of
its tags, and only position tells the real notes: they come after every other element.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from gjc_sdk._base.files import read_text
from gjc_sdk.errors import UsageError

MAX_HANDOFF_BYTES = 4 * 2**20

_LINES = re.IGNORECASE | re.MULTILINE
_OTHER_END = re.compile(
    r"^</(?:issue-body|previous-attempts|human-guidance-thread|thread-discussion)>[ \t]*$", _LINES
)
_OPEN = re.compile(r"^<agent-notes>", _LINES)
_CLOSE = re.compile(r"</agent-notes>[ \t]*$", _LINES)
# Where a runner added a second element, and did not write into the first.
_SEAM = re.compile(r"^</agent-notes>\s*^<agent-notes>[ \t]*\n?", _LINES)
_PLACEHOLDER = re.compile(r"^<!-- inner agent appends [^>\n]*-->[ \t]*\n?", _LINES)
_NUMBER = re.compile(r"^attempt:[ \t]*([0-9]{1,6})[ \t]*$", _LINES)
_DIRECTORY = re.compile(r"work-(w[A-Z0-9]{4})-i[0-9]+")


class Notes(NamedTuple):
    text: str
    warning: str | None = None


class Handoff:
    """The handoff of a worktree, as it was before the run.

    Attributes:
        number: Which attempt this is.
        worker: The orchestrator's worker, if the directory's name gives it.
    """

    def __init__(self, worktree: Path) -> None:
        self.path = worktree.parent / "handoff.md"
        text = self._read()
        if not text.strip():
            raise UsageError("empty_input", f"{self.path} is empty. Write the task into it.")
        number = _NUMBER.search(f"\n{text}".partition("\n<")[0])
        self.number = int(number[1]) if number else 1
        directory = _DIRECTORY.fullmatch(worktree.parent.name)
        self.worker = directory[1] if directory else None
        start = _notes_start(text)
        self._before_notes = None if start is None else text[:start]

    def notes(self) -> Notes:
        """Read the notes as they are now."""
        try:
            text = self._read()
        except UsageError as error:
            return Notes("", f"The notes could not be read after the run ({error.code}).")
        # Where they began before the run holds whatever tags the runner quotes in them.
        if self._before_notes is not None and text.startswith(self._before_notes):
            return _notes_in(text[len(self._before_notes) :])
        start = _notes_start(text)
        return Notes("") if start is None else _notes_in(text[start:])

    def _read(self) -> str:
        if not self.path.is_file():
            raise UsageError(
                "no_handoff", f"There is no handoff at {self.path}. Write the task into that file."
            )
        return re.sub(r"\r\n?", "\n", read_text(self.path, limit=MAX_HANDOFF_BYTES))


def _notes_start(text: str) -> int | None:
    after_others = max((end.end() for end in _OTHER_END.finditer(text)), default=0)
    starts = [opening.end() for opening in _OPEN.finditer(text, after_others)]
    if not starts:
        return None
    # Where the task is in no element of its own, it may be what holds the earlier tags.
    return starts[0] if after_others else starts[-1]


def _notes_in(rest: str) -> Notes:
    """Take the notes from all that follows their opening tag."""
    closings = list(_CLOSE.finditer(rest))
    inside, after = rest, ""
    if closings:
        inside, after = rest[: closings[-1].start()], rest[closings[-1].end() :]
    lines = _PLACEHOLDER.sub("", _SEAM.sub("", inside)).rstrip().split("\n")
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    warning = "The handoff has text after </agent-notes>, which is not part of the notes."
    return Notes("\n".join(lines[first:]), warning if after.strip() else None)
