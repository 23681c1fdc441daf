"""What names a prompt. No I/O."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import Document
from gjc_sdk.operate.inputs import reference

SKILL_PREFIX = "skill:"
"""Marks the reference of a skill's turn, which GJC keeps apart from those of prompts."""

_BY_IDS = re.compile(r"turn:(?P<commandId>[\w-]{1,60}):(?P<turnId>[\w-]{1,60})", re.ASCII)


def _plain_reference(op_ref: str | None) -> str:
    return str(reference(op_ref))


def reference_to(ids: Mapping[str, Any]) -> str | None:
    """Make a reference out of the host's own ids, for a turn that could be given none."""
    made = f"turn:{ids.get('commandId')}:{ids.get('turnId')}"
    return made if ids.get("commandId") and ids.get("turnId") and ids_in(made) else None


def ids_in(op_ref: str) -> dict[str, str] | None:
    found = _BY_IDS.fullmatch(op_ref)
    return found.groupdict() if found else None


@attrs.frozen
class Handle(Document):
    """Names one prompt. It can be stored, and works from any process while the host lives.

    Attributes:
        session_id: The session that the prompt is for.
        op_ref: The prompt's reference.
    """

    schema: ClassVar[str] = "gjc-sdk.handle"

    session_id: str
    op_ref: str = attrs.field(converter=_plain_reference)

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: object, _handler: object) -> JsonObject:
        """Let a tool that is made from `wait` or `status` take a handle as its two texts."""
        text = {"type": "typed-dict-field", "schema": {"type": "str"}}
        return {
            "type": "function-after",
            "function": {"type": "no-info", "function": lambda given: cls(**given)},
            "schema": {"type": "typed-dict", "fields": {"session_id": text, "op_ref": text}},
        }
