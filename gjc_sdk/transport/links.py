"""Checking an argv that GJC handed back, before we run it.

Such an argv is output, and output can say anything. It must be a help or evidence read in
every word. Its `executable` is ignored: we always run our own `gjc`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gjc_sdk._json import list_at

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


def checked(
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
