"""Sending a text with `hermes send`, which needs no model and says whether it was sent.

A webhook route with `deliver_only` would not do as well. It needs a listener and a secret, gives no
cause for a failure, and then answers `duplicate` to the next try without sending anything.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from gjc_sdk._base.json import JsonObject, loads, object_at, text_at
from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk._base.time import Deadline
from gjc_sdk.core import process
from gjc_sdk.errors import GjcError
from gjc_sdk.notices.targets import Chat

_SECONDS = 120
_MAX_OUTPUT_BYTES = 2**20
_HOME_NOTE = re.compile(r"\(chat_id: (.+)\)$")


@attrs.frozen
class Messenger:
    """`hermes` is Hermes's command. `env` holds its keys, which nothing else of ours gets."""

    hermes: Sequence[str]
    env: Mapping[str, str] = attrs.field(repr=False)

    async def send(self, to: Chat, text: str) -> Chat:
        """Return the chat that got the text, or raise `not_delivered`."""
        try:
            output = await process.run(
                [*self.hermes, "send", "--json", "--to", str(to), "--file", "-"],
                verb="hermes send",
                cwd=Path(os.sep),
                env={**self.env, "PYTHONUTF8": "1"},
                stdin=text.encode(),
                deadline=Deadline(_SECONDS),
                max_bytes=_MAX_OUTPUT_BYTES,
            )
        except OSError as error:
            raise GjcError("not_delivered", f"Hermes did not start: {error.strerror}") from None
        said = _document(output.stdout)
        if output.status or said.get("success") is not True or said.get("skipped"):
            cause = text_at(said, "error") or f"hermes send exited with {output.status}"
            raise GjcError("not_delivered", excerpt(scrub(cause[:1000])))
        home = _HOME_NOTE.search(text_at(said, "note") or "")
        return attrs.evolve(to, id=home[1] if home else str(said.get("chat_id") or "") or to.id)


def _document(stdout: bytes) -> JsonObject:
    """Hermes's plugins may print before it does."""
    try:
        return object_at(loads(stdout[stdout.rfind(b"\n{") + 1 :]))
    except ValueError:
        return {}
