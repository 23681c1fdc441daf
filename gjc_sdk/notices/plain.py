"""Keeping a session's words text in a message, where Hermes would attach the files they name."""

from __future__ import annotations

import re

# Its tag for a file, a bare path, an image in Markdown or HTML, and its switches in `[[ ]]`.
_STARTS = re.compile(
    r"MEDIA(?=:)|(?<![/:\w.])/(?=\S*\.\w)|!(?=\[)|<(?=img)|\[(?=\[)", re.IGNORECASE
)


def plain(text: str) -> str:
    """Break each with a space of no width, so that it reads the same."""
    return _STARTS.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
