"""How a task's checkout is made ready and how its work is checked, as the caller asks. No I/O."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from gjc_sdk._base.text import excerpt
from gjc_sdk._base.time import positive
from gjc_sdk.core import Place
from gjc_sdk.errors import UsageError

DEFAULT_ATTEMPTS = 3
DEFAULT_CHECK_TIMEOUT = 1800.0

_MAX_TEXT_BYTES = 2**16  # It becomes an argument of a program.


def as_tuple(value: Sequence[str]) -> Sequence[str]:
    """Freeze a list. Anything else is left for `check_key` to refuse."""
    return tuple(value) if isinstance(value, list) else value


@attrs.frozen(kw_only=True)
class Plan:
    """The keys that `Client.run` and `TaskSpec` share. They are described there."""

    base: str | None = None
    copy: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    setup: str | None = None
    check: str | None = None
    check_timeout: float | None = None
    attempts: int | None = None
    protect: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)

    def __attrs_post_init__(self) -> None:
        for key, value in self.given().items():
            check_key(key, value)
            if key in ("protect", "check_timeout") and self.check is None:
                raise _bad(f"{key} needs a check.")

    def check_use(self, repo: Place, worktree: str | None, *, has_output: bool) -> None:
        """Refuse what could not be obeyed in this task."""
        if self.base is not None and worktree is None:
            raise _bad("base needs a worktree.")
        if (self.check or self.setup) and not repo.in_git:
            raise _bad(f"check and setup need a Git repository, and {repo.path} is in none.")
        if self.attempts is not None and not (self.check or has_output):
            raise _bad("attempts needs a check or an output.")

    def given(self) -> dict[str, Any]:
        values = attrs.asdict(self, recurse=False)
        return {key: value for key, value in values.items() if value not in (None, ())}


KEYS = tuple(attrs.fields_dict(Plan))


def check_key(key: str, value: object) -> None:
    """Refuse a value that this key of a plan cannot have."""
    if key == "attempts":
        if type(value) is not int or value < 1:
            raise _bad(f"attempts must be a whole number, 1 or more, not {excerpt(repr(value))}.")
    elif key == "check_timeout":
        positive(key, value)  # type: ignore[arg-type]
    elif key in ("copy", "protect"):
        for pattern in check_list(key, value):
            if pattern.startswith(("./", "../", "~/")) or "/../" in pattern:
                raise _bad(
                    f"{key} takes patterns as in a .gitignore at the root of the checkout, so "
                    f"'{excerpt(pattern, 40)}' would match nothing."
                )
    elif not _is_text(value):
        raise _bad(f"{key} must be text in quotes, not empty, and of at most 64 KiB.")


def check_list(key: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(map(_is_text, value)):
        raise _bad(f'{key} must be a list of texts that are not empty, as in {key} = ["a", "b"].')
    return tuple(value)


def _is_text(value: object) -> bool:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        return False
    return len(value.encode(errors="replace")) <= _MAX_TEXT_BYTES


def _bad(message: str) -> UsageError:
    return UsageError("invalid_argument", message)
