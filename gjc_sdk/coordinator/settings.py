"""What a Coordinator is started with, and the refusals that follow from it.

GJC answers only `unavailable` for a class that is off or a directory outside the roots, so
those rules are checked here, where their cause is known.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

import attrs

from gjc_sdk._base.paths import user_path
from gjc_sdk._base.text import excerpt
from gjc_sdk.coordinator.refusals import refuse
from gjc_sdk.core import MUTATION_CLASSES, AllowList, Approver, StrPath, TypedChallenge, locate
from gjc_sdk.errors import UsageError

PREFIX = "GJC_COORDINATOR_MCP_"
MAX_ARTIFACT_BYTES = 2**20

_SEPARATORS = re.compile(r"[,;:\n]")
_SELECTOR = re.compile(r"gjc(?:\s+(--worktree)(?:\s+([^\s-]\S*))?)?")
_ALIASES = {
    "all": MUTATION_CLASSES,
    "session": ("sessions",),
    "prompt": ("sessions",),
    "question": ("questions",),
    "report": ("reports",),
    **{name: (name,) for name in MUTATION_CLASSES},
}


@attrs.frozen(kw_only=True)
class ServerSettings:
    """The start-up settings of one server, with nothing left to a default."""

    repo: Path
    roots: tuple[Path, ...]
    mutations: frozenset[str]
    profile: str | None
    repo_name: str | None
    state_root: Path
    session_command: str
    require_worktree: bool
    force_stop: bool
    max_artifact_bytes: int | None

    @property
    def worktree_mode(self) -> bool:
        return "--worktree" in self.session_command

    @property
    def shared_worktree(self) -> str | None:
        """The worktree that the session command itself names."""
        return next(iter(self.session_command.split()[2:]), None)

    def environment(self) -> dict[str, str]:
        values = {
            "WORKDIR_ROOTS": os.pathsep.join(map(str, self.roots)),
            "MUTATIONS": ",".join(sorted(self.mutations)),
            "PROFILE": self.profile,
            "REPO": self.repo_name,
            "STATE_ROOT": self.state_root,
            "SESSION_COMMAND": self.session_command,
            "REQUIRE_WORKTREE": str(self.require_worktree).lower(),
            "FORCE_STOP": str(self.force_stop).lower(),
            "ARTIFACT_BYTE_CAP": self.max_artifact_bytes,
        }
        return {PREFIX + name: str(value) for name, value in values.items() if value is not None}

    def need_class(self, name: str) -> None:
        if name not in self.mutations:
            raise refuse("mutation_class_disabled", f"The mutation class {name} is off")

    def workdir(self, cwd: StrPath | None) -> str:
        """Return a directory that a session may start in, or refuse it."""
        path = _resolved(self.repo, cwd or ".")
        # GJC alone knows where it keeps worktrees. It judges those itself.
        if not (self._holds(path) or (cwd is not None and self._has_worktree(path))):
            raise refuse("workdir_outside_allowed_roots", self._outside(path))
        if not path.is_dir():
            raise UsageError("invalid_argument", f"{excerpt(str(path))} is not a directory.")
        return str(path)

    def artifact(self, path: StrPath) -> str:
        """Return a file that may be read or named as evidence, or refuse it."""
        resolved = _resolved(self.repo, path)
        if not self._holds(resolved):
            raise refuse("artifact_outside_allowed_roots", self._outside(resolved))
        if resolved.is_relative_to(self.state_root):
            raise refuse("artifact_state_root_denied", f"{excerpt(str(resolved))} is private")
        return str(resolved)

    def _holds(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self.roots)

    def _has_worktree(self, path: Path) -> bool:
        place = locate(path)
        return place is not None and self._holds(place.common_dir)

    def _outside(self, path: Path) -> str:
        roots = ", ".join(excerpt(str(root)) for root in self.roots) or "there are none"
        return f"{excerpt(str(path))} is outside the allowed roots ({roots})"


def operators(name: str) -> str | None:
    """Return what the operator set in the environment."""
    return os.environ.get(PREFIX + name)


def switch(given: bool | None, name: str) -> bool:
    if given is None:
        return (operators(name) or "").strip().lower() in ("1", "true", "yes", "on")
    if not isinstance(given, bool):
        raise UsageError("invalid_argument", f"{name.lower()} must be True or False.")
    return given


def roots_of(given: StrPath | Iterable[StrPath] | None, repo: Path) -> tuple[Path, ...]:
    if given is None:
        given = _words(operators("WORKDIR_ROOTS")) or [repo]
    elif isinstance(given, str | os.PathLike):
        given = [given]
    roots = tuple(dict.fromkeys(_resolved(repo, root) for root in given))
    for root in map(str, roots):
        if _SEPARATORS.search(root) or root != root.strip():
            # GJC would split it, and so allow directories that nobody named.
            raise UsageError(
                "invalid_argument",
                f"GJC cannot take {excerpt(root)} as a root: it splits paths at commas, colons, "
                "semicolons and line breaks, and trims them. Name a parent directory in roots=.",
            )
    return roots


def named_classes(given: str | Iterable[str]) -> tuple[str, ...]:
    """Read the classes that a caller names, in that order. GJC would drop a misspelt one."""
    words = re.findall(r"[^\s,;:]+", (given if isinstance(given, str) else ",".join(given)).lower())
    if strangers := [word for word in words if word not in _ALIASES]:
        raise UsageError(
            "invalid_argument",
            f"'{excerpt(strangers[0], 40)}' is not a mutation class. "
            f"Choose from {', '.join(MUTATION_CLASSES)} and all.",
        )
    return tuple(dict.fromkeys(name for word in words for name in _ALIASES[word]))


def classes_of(given: str | Iterable[str] | None, approver: Approver | None) -> frozenset[str]:
    if given is not None:
        return frozenset(named_classes(given))
    if (listed := operators("MUTATIONS")) is not None or (
        listed := operators("ENABLE_MUTATION_CLASSES")
    ) is not None:
        words = _words(listed.lower())
    elif isinstance(approver, AllowList):
        words = list(approver.names)
    else:
        words = ["all"] if isinstance(approver, TypedChallenge) else []
    return frozenset(name for word in words for name in _ALIASES.get(word, ()))


def state_root_of(given: StrPath | None, repo: Path) -> Path:
    # Always set: GJC's own default moves with GJC_SESSION_ID, and stored handles would be lost.
    chosen = given or (operators("STATE_ROOT") or "").strip() or ".gjc/state/coordinator-mcp"
    return _resolved(repo, chosen)


def selector_of(given: str | None) -> str:
    command = (operators("SESSION_COMMAND") or "" if given is None else given).strip()
    if command and not _SELECTOR.fullmatch(command):
        name = f"{PREFIX}SESSION_COMMAND" if given is None else "session_command"
        raise UsageError(
            "invalid_argument",
            f"{name} must be `gjc`, `gjc --worktree` or `gjc --worktree NAME`. It selects how "
            "sessions start, and is never run: name GJC's program with GJC_BIN, --gjc or gjc=.",
        )
    return command or "gjc --worktree"


def artifact_cap_of(given: int | None) -> int | None:
    if given is not None and (type(given) is not int or not 1 <= given <= MAX_ARTIFACT_BYTES):
        raise UsageError(
            "invalid_argument", f"max_artifact_bytes must be from 1 to {MAX_ARTIFACT_BYTES:,}."
        )
    return given


def _words(text: str | None) -> list[str]:
    return [word for part in _SEPARATORS.split(text or "") if (word := part.strip())]


def _resolved(repo: Path, path: StrPath) -> Path:
    try:
        return user_path(path, repo).resolve()
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError("invalid_argument", f"This is not a usable path: {error}.") from None
