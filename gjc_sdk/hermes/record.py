"""What was installed into a home.

It has a file of its own, since Hermes drops the comments when it rewrites its configuration.
"""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.files import read_text
from gjc_sdk._base.records import Document
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes import coordinator, skills
from gjc_sdk.hermes.servers import TIMEOUTS
from gjc_sdk.hermes.settings import CONFIG, MAX_BYTES, ROUTES, Keys
from gjc_sdk.mcp.catalogue import Tool, tools_for
from gjc_sdk.mcp.roots import GjcOptions
from gjc_sdk.mcp.tasks import TaskLimits

FOLDER = "gjc-sdk"
RECORD = f"{FOLDER}/install.json"
PENDING = f"{FOLDER}/install.pending.json"
"""The record that an install is working towards. It exists only until that install has ended."""

# What an operator may change in our entries without making them theirs.
_TUNABLE = (*TIMEOUTS, coordinator.SESSION_COMMAND, coordinator.SIGNATURE, "secret")


@attrs.frozen(kw_only=True)
class Placed:
    """An entry that we wrote.

    Attributes:
        shared: It is a setting of Hermes's, and no entry of our own.
        earlier: What was there before, if anything was, to put back.
    """

    file: str = attrs.field(validator=attrs.validators.in_((CONFIG, ROUTES)))
    path: tuple[str, ...] = attrs.field(validator=attrs.validators.min_len(1))
    digest: str
    shared: bool
    earlier: tuple[Any, ...] = attrs.field(repr=False)


@attrs.frozen(kw_only=True)
class Route:
    """An installed route. `toolkit` is the toolkit's command, if the route is for its events."""

    deliver: str = attrs.field(repr=False)
    port: int
    state_dir: str
    toolkit: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Notices:
    """Where the watcher sends the notices that it writes itself."""

    deliver: str = attrs.field(repr=False)
    state_dir: str


@attrs.frozen(kw_only=True)
class Installed(Document):
    """What was installed into a Hermes home, so that only that is ever changed or removed.

    Attributes:
        everywhere: Whether the tools reach every session of the machine, and not only `repos`.
        grants: What the user gave to origins by name: `none`, `read` or `write`.
        allow: The operations that have write tools.
        tasks: The limits within which tools may start and revise tasks, if they may.
        ask: Whether each write is put to the person.
        coordinator: The Coordinator's server key, if it is installed.
        is_revoked: Whether it is to be read-only, though its entry may not say so yet.
        files: The digest of each skill's file, by its path from `skills/`.
        created: The settings files and sections that we made, each as a file and keys in it.
    """

    schema: ClassVar[str] = "gjc-sdk.hermes-install"

    repos: tuple[str, ...] = ()
    gjc_options: GjcOptions = attrs.field(factory=GjcOptions, metadata={"key": "reach"})
    allow: tuple[str, ...] = ()
    tasks: TaskLimits | None = None
    ask: bool = False
    everywhere: bool = False
    grants: Mapping[str, str] = attrs.Factory(dict)
    coordinator: str | None = None
    is_revoked: bool = False
    route: Route | None = None
    notices: Notices | None = None
    files: Mapping[str, Any] = attrs.Factory(dict)
    entries: tuple[Placed, ...] = ()
    created: tuple[Keys, ...] = ()

    @property
    def has_tools(self) -> bool:
        """Whoever comes for the toolkit's route may have no GJC at all."""
        return bool(self.repos) or self.everywhere

    @property
    def has_scripts(self) -> bool:
        """The skills' scripts can write, and would go round `ask` and the cap on tasks."""
        return bool(self.allow) and not (self.ask or self.tasks)

    @property
    def tools(self) -> dict[str, Tool]:
        max_cost = self.tasks.max_cost if self.tasks else None
        return tools_for(self.allow, max_cost, context=self.context_dir is not None)

    @property
    def write_tools(self) -> list[str]:
        return [name for name, tool in self.tools.items() if tool.writes]

    @property
    def context_dir(self) -> str | None:
        return self.route.state_dir if self.route and not self.route.toolkit else None

    @property
    def targets(self) -> list[str]:
        """Where the notices and the route's replies go."""
        ways: tuple[Notices | Route | None, ...] = (self.notices, self.route)
        return [way.deliver for way in ways if way is not None]

    @property
    def watcher_dir(self) -> str | None:
        """The state directory of the watcher that the gateway runs, if it runs one."""
        if not self.has_tools:
            return None
        return self.notices.state_dir if self.notices else self.context_dir

    def __attrs_post_init__(self) -> None:
        # An uninstall deletes by this record, so it may name nothing but what we ever write.
        for path in map(PurePosixPath, self.files):
            if len(path.parts) < 2 or path.parts[0] not in skills.ALL or ".." in path.parts:
                raise ValueError("it names a file outside our skills")
        if any(not keys or keys[0] not in (CONFIG, ROUTES) for keys in self.created):
            raise ValueError("it names a file that is none of Hermes's settings")


def read_record(path: Path) -> Installed | None:
    try:
        return Installed.from_json(read_text(path, limit=MAX_BYTES)) if path.exists() else None
    except UsageError as error:
        advice = "" if error.code == "unsupported_version" else " Remove it and install again."
        raise UsageError(error.code, f"Cannot use {path}. {error.message}{advice}") from None


def plain(value: Any, without: tuple[str, ...] = ()) -> Any:
    """Turn what YAML can hold into what JSON can."""
    if isinstance(value, dict):
        return {str(k): plain(item, without) for k, item in value.items() if k not in without}
    if isinstance(value, list):
        return [plain(item, without) for item in value]
    is_json = isinstance(value, str | int | None) or (type(value) is float and math.isfinite(value))
    return value if is_json else str(value)


def fingerprint(value: Any) -> str:
    """Identify an entry, however it is written and whatever was tuned in it."""
    return hashlib.sha256(json.dumps(plain(value, _TUNABLE), sort_keys=True).encode()).hexdigest()
