"""Which GJC is there, which transports work with it, and what to fix."""

from __future__ import annotations

from typing import Any, ClassVar

import attrs

from gjc_sdk._base.records import Result, wire
from gjc_sdk._base.time import Deadline, bounded_map, now
from gjc_sdk.core import (
    NO_BROKER,
    VERSION,
    VERSIONS_RUN,
    Field,
    Place,
    Reason,
    Router,
    Transport,
    ignore_state,
    tracked_state,
    unreachable,
)
from gjc_sdk.errors import GjcError

_NO_BROKER = (
    "GJC's broker is not running. That is normal while no session runs, and it starts with the "
    "next one."
)

_NOT_RUN = (
    "gjc-sdk has not been run on this version of GJC. `gjc-sdk selftest` checks it, for free and "
    "without touching your sessions."
)


@attrs.frozen(kw_only=True)
class TransportCheck:
    """Whether a transport could list the sessions.

    Attributes:
        message: If it could not, what to fix.
        stderr_tail: The scrubbed end of GJC's stderr. It is never part of the document.
    """

    transport: str
    works: bool
    code: str | None = None
    message: str | None = None
    stderr_tail: str = wire(default="", hidden=True)


@attrs.frozen(kw_only=True)
class Setting:
    """One setting of the `gjc-sdk` command.

    Attributes:
        origin: The flag, the variable or the file that its value came from.
    """

    key: str
    value: Any
    origin: str


@attrs.frozen(kw_only=True)
class Diagnosis(Result):
    """The state of the GJC installation.

    Attributes:
        program: The command that runs GJC, or `None` if it was not found.
        gjc_version: The version of that program. A running broker or session may be older.
        dialect: The range of versions that it is treated as.
        transport: The transport that calls take, or `None` if that one does not work.
        notes: Advice that does not stop anything from working.
        settings: The command's settings. The library reads none, so it leaves this empty.
    """

    schema: ClassVar[str] = "gjc-sdk.doctor"

    repo: str
    program: tuple[str, ...] | None
    gjc_version: Field[str]
    transports: tuple[TransportCheck, ...]
    dialect: str | None = None
    transport: str | None = None
    notes: tuple[str, ...] = ()
    settings: tuple[Setting, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether a transport works. The diagnosis is true only then."""
        return any(check.works for check in self.transports)


async def diagnose(router: Router, repo: Place, deadline: Deadline) -> Diagnosis:
    program = router.program
    notes: list[str] = []

    async def check(way: Transport) -> TransportCheck:
        try:
            await way.rows(deadline)
        except GjcError as cause:
            error = (cause.code == NO_BROKER and unreachable(program.agent_dir)) or cause
            if error.code != NO_BROKER:
                return TransportCheck(
                    transport=way.name,
                    works=False,
                    code=error.code,
                    message=_cause(error),
                    stderr_tail=error.stderr_tail,
                )
            notes.append(_NO_BROKER)
        return TransportCheck(transport=way.name, works=True)

    leaks = await ignore_state(repo, deadline), await tracked_state(repo, deadline)
    notes += filter(None, leaks)
    command, version = None, Field.unknown(VERSION, now(), Reason.UNREADABLE)
    try:
        command = tuple(program.argv())
        if (found := await program.version(deadline.share(0.3))) is not None:
            version = Field.confirmed(found, VERSION, now())
    except GjcError as error:
        version = Field.unavailable(VERSION, now(), error.code)
    dialect = program.dialect_so_far
    ways: list[Transport] = [router.cli, router.resident]
    checks = await bounded_map(check, ways, len(ways))
    working = [c.transport for c in checks if c.works and router.name in ("auto", c.transport)]
    if version.get() not in (None, *VERSIONS_RUN):
        notes.append(_NOT_RUN)
    if working and dialect.reads_start_broker:
        notes.append("This GJC starts its broker whenever the sessions are listed.")
    return Diagnosis(
        repo=str(program.cwd),
        program=command,
        gjc_version=version,
        transports=tuple(checks),
        dialect=dialect.name if command else None,
        transport=next(iter(working), None),
        notes=tuple(dict.fromkeys(notes)),
    )


def _cause(error: GjcError) -> str:
    """Give a failure's message, without the advice to run what is running now."""
    message = error.message.removesuffix(" Run `gjc-sdk doctor`.")
    if error.stderr_tail and error.code != "gjc_too_old":
        # GJC's stderr is never part of a message or a document.
        message += " GJC wrote to stderr: --verbose shows that."
    return message
