"""Where the chat target's replies go: the one place that the operator named."""

from __future__ import annotations

import os
from pathlib import Path
from typing import ClassVar

import attrs

from gjc_sdk._base.paths import user_path
from gjc_sdk._base.records import Document
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import process
from gjc_sdk.errors import GjcError
from gjc_sdk.webhook.settings import Settings
from gjc_sdk.webhook.targets import SendResult

_COMMAND_SECONDS = 60
_MAX_OUTPUT_BYTES = 2**20


@attrs.frozen(kw_only=True)
class Reply(Document):
    """What the model said to an event."""

    schema: ClassVar[str] = "gjc-sdk.reply"

    event_id: str
    text: str


async def hand_over(settings: Settings, line: bytes) -> SendResult:
    """Give the sink one reply. A failure is not retried, since it may have had its effect."""
    try:
        if settings.reply_file:
            _append(user_path(settings.reply_file), line)
        elif status := await _run(settings.reply_command, line):
            return SendResult("failed", f"reply_command exited with {status}")
    except OSError as error:
        return SendResult("failed", f"the reply's sink failed: {error.strerror}")
    except GjcError as error:
        return SendResult("failed", f"reply_command failed: {error.code}")
    return SendResult("delivered")


def _append(path: Path, line: bytes) -> None:
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(line)
        file.flush()
        if path.is_file():
            os.fsync(file.fileno())


async def _run(command: tuple[str, ...], line: bytes) -> int:
    output = await process.run(
        command,
        verb="reply_command",
        cwd=Path.cwd(),
        stdin=line,
        deadline=Deadline(_COMMAND_SECONDS),
        max_bytes=_MAX_OUTPUT_BYTES,
    )
    return output.status
