"""GJC's paged help, and the evidence of a failure that did not fit into its envelope.

Both come a page a process, in base64 fragments, and each page names the argv of the next. Such an
argv is output, and output can say anything, so it must be a help or evidence read in every word.
Its `executable` is ignored: we always run our own `gjc`.
"""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import aclosing
from itertools import groupby
from typing import Any, ClassVar, Self

import attrs

from gjc_sdk._base.json import JsonObject, list_at, loads, object_at, text_at
from gjc_sdk._base.records import Document, Result, from_plain
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import Program, malformed, references_in
from gjc_sdk.errors import CommandError, GjcError, Reference, UsageError

MAX_HELP_PAGES = 2000

_VERB = "help"
_COMMAND = re.compile(r"sdk( [a-z][a-z-]*)*")
_SECTION = re.compile(r"[a-z][a-z-]*")


@attrs.frozen
class HelpEntry(Document):
    """One entry of GJC's help, such as an option. `value` is as GJC gives it."""

    schema: ClassVar[str] = "gjc-sdk.help-entry"

    section: str
    id: str
    value: Any


async def read_help(
    program: Program, command: str, section: str | None, deadline: Deadline
) -> tuple[HelpEntry, ...]:
    pieces: list[tuple[str, JsonObject]] = []
    async with aclosing(_pages(program, command, section, deadline)) as pages:
        async for page in pages:
            name = text_at(page, "section") or ""
            pieces += [(name, object_at(entry)) for entry in list_at(page, "entries")]
    entries = []
    for (name, entry_id), run in groupby(pieces, lambda p: (p[0], text_at(p[1], "id") or "")):
        parts = [entry for _, entry in run]
        if parts[0].get("kind") != "fragment":
            entries += [HelpEntry(name, entry_id, part.get("value")) for part in parts]
            continue
        try:
            entries.append(HelpEntry(name, entry_id, join_fragments(parts, parts[0].get("sha256"))))
        except ValueError as cause:
            raise malformed(_VERB, cause) from None
    return tuple(entries)


async def has_flag(program: Program, command: str, flag: str, deadline: Deadline) -> bool:
    """The overview names every flag, so one section answers this."""
    overview = await read_help(program, command, "overview", deadline)
    groups = [
        object_at(g) for entry in overview for g in list_at(object_at(entry.value), "entries")
    ]
    if not groups:
        raise malformed(_VERB, "its overview lists nothing")
    wanted = f"/options/{flag.lstrip('-')}"
    return any(str(entry_id).endswith(wanted) for g in groups for entry_id in list_at(g, "ids"))


async def _pages(
    program: Program, command: str, section: str | None, deadline: Deadline
) -> AsyncGenerator[JsonObject, None]:
    words = command.split()
    if not _COMMAND.fullmatch(" ".join(words)) or not _SECTION.fullmatch(section or "all"):
        raise UsageError("invalid_argument", "Help is for commands such as 'sdk session send'.")
    argv = [*words, "--help", *(["--help-section", section] if section else []), "--json"]
    revision = None
    visited: set[str] = set()
    while len(visited) < MAX_HELP_PAGES:
        page = await program.call(argv, verb=_VERB, deadline=deadline)
        revision = revision or page.get("revision")
        place = repr((page.get("section"), page.get("page")))
        if page.get("schema") != "gjc.command-help" or page.get("revision") != revision:
            raise malformed(_VERB, "a page is of another document")
        if place in visited:
            raise malformed(_VERB, "its pages go in a circle")
        visited.add(place)
        yield page
        if section and page.get("sectionComplete") is True:
            return
        if page.get("documentComplete") is True and page.get("next") is None:
            return
        link, expected = object_at(page, "next"), {"--help": None, "--json": None}
        is_canonical = list_at(link, "argv")[: len(words)] != words
        path = list_at(page, "canonicalCommand") if is_canonical else words
        try:
            if not _COMMAND.fullmatch(" ".join(map(str, path))):
                raise ValueError("GJC pointed to another command")
            argv = checked_link(link, path, HELP_FLAGS, {**expected, "--help-revision": revision})
        except ValueError as cause:
            raise malformed(_VERB, cause) from None
    raise malformed(_VERB, f"it has over {MAX_HELP_PAGES:,} pages")


MAX_EVIDENCE_PAGES = 1024


@attrs.frozen
class Evidence(Result):
    """The references of a failure. They never change the error's code or certainty.

    Attributes:
        references: All of them if `complete`, else those that the failure itself carried.
        complete: Whether these are all that GJC had.
        warning: Why they are not.
    """

    schema: ClassVar[str] = "gjc-sdk.evidence"

    references: tuple[Reference, ...]
    complete: bool
    warning: str | None = None

    @property
    def ok(self) -> bool:
        """Whether these are all the references. The evidence is true only then."""
        return self.complete

    def _body(self) -> JsonObject:
        references = [found._asdict() for found in self.references]
        return {"references": references, "complete": self.complete, "warning": self.warning}

    @classmethod
    def _from_body(cls, body: Mapping[str, Any]) -> Self:
        return cls(
            references_in(dict(body)), from_plain(body["complete"], bool), body.get("warning")
        )


async def read_evidence(program: Program, error: CommandError, deadline: Deadline) -> Evidence:
    if not error.continuation:
        if error.complete:
            return Evidence(error.references, complete=True)
        return _incomplete(error, "GJC kept none")
    try:
        record = await _record(program, error.continuation, deadline)
    except GjcError as failure:
        return _incomplete(error, failure.code)
    except ValueError as cause:
        return _incomplete(error, cause)
    return Evidence(references_in(record), complete=True)


def _incomplete(error: CommandError, cause: object) -> Evidence:
    return Evidence(
        error.references,
        complete=False,
        warning=f"The rest of the evidence cannot be read ({cause}). The failure ({error.code}) "
        f"and its certainty ({error.certainty}) stand. Do not replay the call blindly.",
    )


async def _record(program: Program, link: Mapping[str, Any], deadline: Deadline) -> Any:
    record_id, digest = link.get("id"), link.get("sha256")
    pieces = []
    for number in range(1, MAX_EVIDENCE_PAGES + 1):
        expected = {
            "--error-ref": record_id,
            "--error-sha256": digest,
            "--error-page": str(number),
            "--json": None,
        }
        argv = checked_link(link, ["sdk"], EVIDENCE_FLAGS, expected)
        page = await program.call(argv, verb="evidence", deadline=deadline)
        if page.get("schema") != "gjc.command-error-evidence" or page.get("id") != record_id:
            raise ValueError("a page is of another record")
        pieces += list_at(page, "fragments")
        if page.get("complete") is True:
            record = object_at(join_fragments(pieces, digest))
            if record.get("schema") != "gjc.command-error-record":
                raise ValueError("it is not an error record")
            return record
        link = object_at(page, "next")
    raise ValueError(f"it has over {MAX_EVIDENCE_PAGES:,} pages")


_PAGE = r"[1-9]\d{0,5}"
_DIGEST = r"[0-9a-f]{64}"

HELP_FLAGS: Mapping[str, str | None] = {
    "--help": None,
    "--help-revision": _DIGEST,
    "--help-section": r"[a-z][a-z-]*",
    "--help-page": _PAGE,
    "--json": None,
}
EVIDENCE_FLAGS: Mapping[str, str | None] = {
    "--error-ref": r"[0-9a-f]{32}",
    "--error-sha256": _DIGEST,
    "--error-page": _PAGE,
    "--error-agent-dir": r"[^\-\x00][^\x00]*",
    "--json": None,
}


def checked_link(
    link: Mapping[str, Any],
    command: Sequence[str],
    flags: Mapping[str, str | None],
    expected: Mapping[str, object],
) -> list[str]:
    """Return a link's argv, or raise `ValueError`.

    It must be `command` and then only `flags`, each once, among them the `expected` values.
    """
    argv = list_at(link, "argv")
    if argv[: len(command)] != list(command) or not all(type(word) is str for word in argv):
        raise ValueError("GJC pointed to another command")
    seen: dict[str, str | None] = {}
    words = iter(argv[len(command) :])
    for word in words:
        name, equals, value = word.partition("=")
        if name not in flags or name in seen:
            raise ValueError("GJC pointed to a command that is not only a read")
        if (pattern := flags[name]) is None:
            is_valid, seen[name] = not equals, None
        else:
            seen[name] = value = value if equals else next(words, "")
            is_valid = re.fullmatch(pattern, value, re.ASCII) is not None
        if not is_valid:
            raise ValueError(f"GJC gave {name} a value that it cannot have")
    if any(name not in seen or seen[name] != value for name, value in expected.items()):
        raise ValueError("GJC pointed to other pages than these")
    return argv


def join_fragments(fragments: Iterable[object], sha256: object) -> Any:
    """Return the JSON value that the fragments spell, or raise `ValueError` with the cause."""
    data, totals = bytearray(), []
    for fragment in map(object_at, fragments):
        encoded, offset = text_at(fragment, "data"), fragment.get("offsetBytes")
        if fragment.get("encoding") != "base64" or encoded is None:
            raise ValueError("a fragment is not base64")
        if type(offset) is not int or offset != len(data):
            raise ValueError("the fragments have a gap or an overlap")
        data += base64.b64decode(encoded, validate=True)
        totals.append(fragment.get("totalBytes"))
    if not totals or any(type(total) is not int or total != len(data) for total in totals):
        raise ValueError("the fragments do not add up to their stated length")
    if hashlib.sha256(data).hexdigest() != sha256:
        raise ValueError("the SHA-256 digest does not match")
    return loads(data)
