"""A session's words, masked, and made so that no chat platform acts on them.

Platforms share no way to escape, so each active character gives way to one that looks like it.
"""

from __future__ import annotations

import re

from gjc_sdk._base.text import printable, scrub
from gjc_sdk.notices.plain import plain

_MAX_READ = 20_000
_LOOKALIKES = str.maketrans(
    "<>*`~|@_/",
    "\u2039\u203a\u2217\u02cb\u223c\u2223\uff20\uff3f\u2215",
)
_ACTIVE = re.compile(
    r"[<>*`~]"  # HTML, Slack's mentions, and emphasis, which would swallow its marks.
    r"|\|{2,}|_{2,}|(?<!\w)_|_(?!\w)"
    r"|@(?=\w)"  # A mention, such as @everyone.
    r"|(?<![\w/:])/(?=\w)"  # A command that a tap sends, or a file that Hermes attaches.
)


def line(text: str, limit: int = 200) -> str:
    """Return one line, without credentials."""
    return _inert(" ".join(_masked(text).split()), limit)


def block(text: str, limit: int = 700, max_lines: int = 10) -> list[str]:
    """Return lines that are set apart, so that none can pass for an option or for one of ours."""
    lines = [line for line in _masked(text).splitlines() if line.strip()]
    shown = "\n".join(lines[:max_lines]) + " …" * (len(lines) > max_lines)
    return [f"│ {line}" for line in _inert(shown, limit).splitlines()]


def _masked(text: str) -> str:
    return scrub(text[:_MAX_READ])


def _inert(text: str, limit: int) -> str:
    text = printable(text, multiline=True)
    text = text if len(text) <= limit else f"{text[:limit]}…"
    text = text.replace("](", "] (")  # A link that hides its address.
    return plain(_ACTIVE.sub(lambda hit: hit[0].translate(_LOOKALIKES), text))
