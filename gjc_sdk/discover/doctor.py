"""Which GJC is there, which transports work with it, and what to fix."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import ClassVar

import attrs

from gjc_sdk._records import Document
from gjc_sdk._tasks import bounded_map
from gjc_sdk._time import Deadline, now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.errors import GjcError
from gjc_sdk.transport.base import Transport
from gjc_sdk.transport.program import Program, logged

_VERSION = re.compile(rb"^gjc/([\w.+-]{1,60})\s*$", re.MULTILINE)
_VERSION_SOURCE = "gjc --version"


@attrs.frozen(kw_only=True)
class TransportCheck:
    """Whether a transport could list the sessions. If not, `message` says what to fix."""

    transport: str
    works: bool
    code: str | None = None
    message: str | None = None


@attrs.frozen(kw_only=True)
class Diagnosis(Document):
    """The state of the GJC installation.

    Attributes:
        program: The command that runs GJC, or `None` if it was not found.
        gjc_version: The version of that program. A running broker or session may be older.
    """

    schema: ClassVar[str] = "gjc-sdk.doctor"

    repo: str
    program: tuple[str, ...] | None
    gjc_version: Field[str]
    transports: tuple[TransportCheck, ...]


async def diagnose(
    program: Program, transports: Mapping[str, Transport], deadline: Deadline
) -> Diagnosis:
    async def check(name: str) -> TransportCheck:
        try:
            await transports[name].rows(deadline)
        except GjcError as error:
            return TransportCheck(
                transport=name, works=False, code=error.code, message=error.message
            )
        return TransportCheck(transport=name, works=True)

    command = None
    try:
        command = tuple(program.argv())
        version = await _version(program, deadline.share(0.3))
    except GjcError as error:
        version = Field.unavailable(_VERSION_SOURCE, now(), error.code)
    checks = await bounded_map(check, transports, len(transports))
    return Diagnosis(
        repo=str(program.cwd), program=command, gjc_version=version, transports=tuple(checks)
    )


async def _version(program: Program, deadline: Deadline) -> Field[str]:
    with logged("version"):
        output = await program.run(["--version"], verb=_VERSION_SOURCE, deadline=deadline)
    if output.status == 0 and (found := _VERSION.search(output.stdout)):
        return Field.confirmed(found[1].decode(), _VERSION_SOURCE, now())
    return Field.unknown(_VERSION_SOURCE, now(), Reason.UNREADABLE)
