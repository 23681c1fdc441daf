"""The block for GJC's Coordinator, in the form that `gjc setup hermes` takes for its own."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Sequence  # noqa: F401 - in the hints of a converter below
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.json import JsonObject, object_at
from gjc_sdk._base.text import excerpt
from gjc_sdk.coordinator.settings import PREFIX, named_classes
from gjc_sdk.core import MUTATION_CLASSES
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes.servers import KEYS, MAX_TIMEOUT, TIMEOUTS, is_timeout, tuned_timeouts
from gjc_sdk.hermes.skills import COORDINATOR_KEY

MUTATIONS = f"{PREFIX}MUTATIONS"
SESSION_COMMAND = f"{PREFIX}SESSION_COMMAND"
SIGNATURE = f"{PREFIX}SETUP_SIGNATURE"
_MARKERS = {f"{PREFIX}SETUP_MANAGED_BY": "gjc", f"{PREFIX}SETUP_SCHEMA_VERSION": "1"}
# Set through GJC's own flags. Without the first three, the server would lose its sessions.
_KEPT = tuple(
    f"{PREFIX}{name}"
    for name in ("PROFILE", "REPO", "STATE_ROOT", "ARTIFACT_BYTE_CAP", "REQUIRE_WORKTREE")
)
_AGENT_DIR = "GJC_CODING_AGENT_DIR"
_SELECTOR = re.compile(r"gjc(?: --worktree(?: [A-Za-z0-9][A-Za-z0-9._/-]{0,127})?)?")


@attrs.frozen(kw_only=True)
class CoordinatorOptions:
    """How to register GJC's Coordinator. `None` keeps what is installed, else GJC's default.

    Attributes:
        mutations: Any of `sessions`, `questions`, `reports` and `all`. With none it is read-only.
        session_command: `gjc`, `gjc --worktree` or `gjc --worktree NAME`.
        timeout: Hermes's budget for one call, from 1 to 3600 seconds.
        connect_timeout: Its budget for connecting, likewise.
        server_key: The server's name in Hermes.
    """

    mutations: tuple[str, ...] = attrs.field(default=(), converter=named_classes)
    session_command: str | None = None
    timeout: int | None = None
    connect_timeout: int | None = None
    server_key: str | None = None

    def __attrs_post_init__(self) -> None:
        for name in TIMEOUTS:
            if (seconds := getattr(self, name)) is not None and not is_timeout(seconds):
                message = f"{name} must be a whole number of seconds, from 1 to {MAX_TIMEOUT}."
                raise UsageError("invalid_argument", message)
        if self.session_command is not None:
            _selector(self.session_command)
        key = COORDINATOR_KEY if self.server_key is None else self.server_key
        if not re.fullmatch(r"[A-Za-z][\w-]{0,23}", key, re.ASCII) or key.replace("_", "-") in KEYS:
            raise UsageError(
                "invalid_argument",
                "The server key must be a letter and up to 23 letters, digits, - or _, "
                f"and none of {', '.join(KEYS)}.",
            )


def as_installed(block: object) -> CoordinatorOptions:
    """Return the options that leave a block as it is."""
    named = re.findall(r"\w+", str(object_at(block, "env").get(MUTATIONS, "")))
    known = [name for name in named if name in (*MUTATION_CLASSES, "all")]
    return CoordinatorOptions(mutations=known)


def signature(block: JsonObject, *, legacy: bool = False) -> str:
    covered = {key: value for key, value in block.items() if legacy or key not in TIMEOUTS}
    covered["env"] = {key: value for key, value in block["env"].items() if key != SIGNATURE}
    text = json.dumps(covered, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


def is_marked(block: object) -> bool:
    return _MARKERS.items() <= object_at(block, "env").items()


def is_signed(block: Any) -> bool:
    """Say whether GJC would take this block for its own, unedited."""
    try:
        fitting = is_marked(block) and (signature(block), signature(block, legacy=True))
    except (TypeError, ValueError):
        return False
    return bool(fitting and block["env"].get(SIGNATURE) in fitting)


def read_only(block: JsonObject) -> JsonObject:
    """Return a block with no right to change anything, signed if it was."""
    env = {name: value for name, value in block["env"].items() if name != MUTATIONS}
    if is_signed(block):
        env[SIGNATURE] = signature(block | {"env": env})
    return block | {"env": env}


def block(
    options: CoordinatorOptions,
    roots: Sequence[str],
    gjc: Sequence[str],
    agent_dir: str | None,
    installed: object,
    notes: list[str],
) -> JsonObject:
    """Render and sign the block, keeping what the operator tuned in the `installed` one."""
    old = object_at(installed) if is_marked(installed) else {}
    old_env = object_at(old, "env")
    command = options.session_command or str(old_env.get(SESSION_COMMAND, "gjc --worktree"))
    env = {
        f"{PREFIX}WORKDIR_ROOTS": ":".join(map(_checked_root, roots)),
        **_MARKERS,
        **{name: str(old_env[name]) for name in (*_KEPT, _AGENT_DIR) if name in old_env},
        **({_AGENT_DIR: agent_dir} if agent_dir else {}),
        **({MUTATIONS: ",".join(options.mutations)} if options.mutations else {}),
        SESSION_COMMAND: _selector(command),
    }
    if env[SESSION_COMMAND] == "gjc":
        env.pop(f"{PREFIX}REQUIRE_WORKTREE", None)
    passed = {name: seconds for name in TIMEOUTS if (seconds := getattr(options, name))}
    rendered = {
        "command": gjc[0],
        "args": [*gjc[1:], "mcp-serve", "coordinator"],
        "env": env,
        **tuned_timeouts(old | passed, notes),
        "enabled": True,
    }
    env[SIGNATURE] = signature(rendered)
    return rendered


def _selector(command: str) -> str:
    selector = " ".join(command.split())
    if not _SELECTOR.fullmatch(selector):
        raise UsageError(
            "invalid_argument",
            "GJC takes only `gjc`, `gjc --worktree` and `gjc --worktree NAME` as its session "
            "command. Pass one of them with --coordinator --session-command.",
        )
    return selector


def _checked_root(root: str) -> str:
    if re.search("[,;:\n]", root):
        cause = "GJC would split its path at the comma, semicolon or colon"
    elif Path(root) in (Path("/"), Path("/home"), Path.home().resolve()):
        cause = "it would open far more than one project"
    else:
        return root
    raise UsageError(
        "invalid_repo", f"{excerpt(root)} cannot be a root of the Coordinator: {cause}."
    )
