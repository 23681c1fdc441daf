"""What a check can find, and what an install warns of too."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from typing import ClassVar, Literal

import attrs

from gjc_sdk._base.records import Result
from gjc_sdk.hermes import skills
from gjc_sdk.hermes.editor import Editor
from gjc_sdk.hermes.settings import CONFIG, lookup, names_at

REINSTALL = "Run `gjc-sdk hermes install` again."
REPAIR = "Undo that, or run `gjc-sdk hermes install --force`."


@attrs.frozen
class Finding:
    """One thing that is not as it should be.

    Attributes:
        severity: `open` if it gives more access than was meant, `broken` if something does not
            work, and `warning` if it may be either, or will be.
        code: A stable name for the cause.
        message: What is wrong, and what to do.
    """

    severity: Literal["open", "broken", "warning"]
    code: str
    message: str

    def to_dict(self) -> dict[str, str]:
        """Return it as plain data."""
        return attrs.asdict(self)


@attrs.frozen(kw_only=True)
class Report(Result):
    """The state of an installation. It is `ok`, and true, only if nothing is open or broken."""

    schema: ClassVar[str] = "gjc-sdk.hermes-check"

    home: str
    ok: bool
    findings: tuple[Finding, ...]


def skill_twins(editor: Editor, names: Collection[str]) -> Iterator[Finding]:
    config = editor.settings(CONFIG).data
    place = ("skills", "external_dirs")
    listed = lookup(config, *place)
    others = [
        editor.home / os.path.expanduser(os.path.expandvars(folder))  # noqa: PTH111 - never raises
        for folder in ([listed] if isinstance(listed, str) else names_at(config, *place))
    ]
    for twin in skills.twins(editor.home / "skills", others, names):
        yield Finding(
            "broken",
            "skill_twice",
            f"{twin} is a second skill with one of our names, and Hermes would load "
            "neither. Move it out of Hermes's sight.",
        )


def extra_tools(editor: Editor) -> Iterator[Finding]:
    """Find what Hermes adds to a webhook run, whatever its toolset setting says."""
    config = editor.settings(CONFIG).data
    if names_at(config, "plugins", "enabled"):
        yield Finding(
            "warning",
            "plugins_enabled",
            "Hermes also offers a webhook run the tools of the plugins in plugins.enabled, "
            "unless their toolsets are listed in known_plugin_toolsets.webhook. "
            "List them there, or use a profile without plugins.",
        )
    engine = str(lookup(config, "context", "engine") or "compressor").strip().lower()
    if engine != "compressor" and "context_engine" not in disabled_toolsets(editor):
        yield Finding(
            "warning",
            "context_engine",
            "Hermes also offers a webhook run the tools of the engine in context.engine. "
            "Add context_engine to agent.disabled_toolsets, or use a profile without it.",
        )


def disabled_toolsets(editor: Editor) -> list[str]:
    return names_at(editor.settings(CONFIG).data, "agent", "disabled_toolsets")
