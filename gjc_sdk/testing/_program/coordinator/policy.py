"""The server's start-up settings, and the checks that come before a key is recorded."""

from __future__ import annotations

import os
import re

from .. import repository
from ..codec import digest, encode
from ..models import BUILT_IN_PROFILES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CLASSES = {"session": "sessions", "prompt": "sessions", "question": "questions"}
_CLASSES |= {"report": "reports"}
_IDS = {
    "session": r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}",
    "turn": r"turn-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}


class RefusedError(Exception):
    """A failure, with the whole of its reply."""

    def __init__(self, **reply: Any) -> None:
        super().__init__()
        self.reply = {"ok": False, **reply}


def coded(code: str, message: str = "The request was refused.", **more: Any) -> RefusedError:
    return RefusedError(error={"code": code, "message": message}, **more)


def setting(name: str) -> str | None:
    return os.environ.get(f"GJC_COORDINATOR_MCP_{name}")


def _list(name: str) -> list[str]:
    return [word for part in re.split(r"[,;:\n]", setting(name) or "") if (word := part.strip())]


def _is_on(name: str) -> bool:
    return (setting(name) or "").strip().lower() in ("1", "true", "yes", "on")


def _inside(path: str, root: str) -> bool:
    return os.path.commonpath([path, root]) == root


class Policy:
    """What the environment said when the server started."""

    def __init__(self, legacy: bool) -> None:
        self.legacy = legacy
        self.roots = [os.path.realpath(root) for root in _list("WORKDIR_ROOTS")]
        self.classes = {_CLASSES.get(word.lower(), word.lower()) for word in _list("MUTATIONS")}
        self.state_root = os.path.realpath(setting("STATE_ROOT") or ".gjc/state/coordinator-mcp")
        self.command = (setting("SESSION_COMMAND") or "gjc").split()
        self.force_stop = _is_on("FORCE_STOP")
        self.artifact_cap = min(int(setting("ARTIFACT_BYTE_CAP") or 65536), 2**20)
        scope = {"profile": setting("PROFILE"), "repo": setting("REPO")}
        self.namespace = scope | {"identity": f"ns1_{digest(encode(scope))[:32]}"}
        self.file = f"coordinator-{digest(encode([self.state_root, scope]))[:16]}.json"

    def internal(self, reason: str, code: str = "unavailable") -> RefusedError:
        """GJC 0.12 lets an inner error's text out. A current GJC gives only a public code."""
        return RefusedError(reason=reason) if self.legacy else coded(code)

    def mutation(self, name: str, given: dict[str, Any]) -> None:
        if not self.classes & {name, "all"}:
            raise self.internal(f"coordinator_mutation_class_disabled:{name}")
        if given.get("allow_mutation") is not True:
            raise RefusedError(reason=f"coordinator_mutation_call_not_allowed:{name}")

    def id(self, kind: str, given: dict[str, Any]) -> str:
        value = given.get(f"{kind}_id")
        if not isinstance(value, str) or not re.fullmatch(_IDS[kind], value):
            raise self.internal(f"invalid_{kind}_id", f"invalid_{kind}_id")
        return value

    def workdir(self, cwd: object) -> str:
        if not isinstance(cwd, str) or not self.roots:
            raise self.internal(f"coordinator_workdir_{'' if self.roots else 'roots_'}required")
        path = os.path.realpath(cwd)
        places = [path] if self.legacy else [path, repository.locate(path).get("commonDir", path)]
        if not any(_inside(place, root) for place in places for root in self.roots):
            raise self.internal(f"coordinator_workdir_outside_allowed_roots:{cwd}")
        if not os.path.isdir(path):
            raise coded("not_found")
        return path

    def profile(self, given: dict[str, Any]) -> None:
        if (name := given.get("mpreset")) is not None and name not in BUILT_IN_PROFILES:
            reason = "unknown_model_profile"
            raise RefusedError(reason=reason, mpreset=name, available_profiles=BUILT_IN_PROFILES)

    def artifact(self, named: object) -> str:
        path = os.path.realpath(str(named))
        if _inside(path, self.state_root):
            reason = "artifact_state_root_denied"
        elif not any(_inside(path, root) for root in self.roots):
            reason = "artifact_outside_allowed_roots"
        else:
            return path
        raise RefusedError(reason=reason) if self.legacy else coded("invalid_input", reason=reason)

    def worktree(self, given: dict[str, Any]) -> dict[str, Any] | None:
        """The worktree for a new session. GJC 0.12 ignores a name in the call."""
        enabled = self.command[1:2] == ["--worktree"]
        name = "" if self.legacy else given.get("worktree", "")
        if not isinstance(name, str):
            raise RefusedError(reason="invalid_worktree_name")
        name = name.strip()
        required = not self.legacy and _is_on("REQUIRE_WORKTREE") and "session_id" not in given
        for reason, holds in {
            "worktree_required_without_worktree_mode": required and not enabled,
            "worktree_required": required and not name,
            "worktree_not_enabled": name and not enabled,
            "invalid_worktree_name": re.search(r"^[-.]|\s|\.\.|[~^:?*\[\\]|[./]$", name),
        }.items():
            if holds:
                raise RefusedError(reason=reason)
        return {"enabled": True, "name": name or [*self.command, None][2]} if enabled else None
