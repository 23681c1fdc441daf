"""The tools as a model sees them. Every word here is paid for on each of its turns."""

from __future__ import annotations

from typing import NamedTuple

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import UsageError

_MAX_ARGUMENT_CHARS = 4096


class Tool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, JsonObject]
    required: tuple[str, ...] = ()

    def describe(self) -> JsonObject:
        schema: JsonObject = {"type": "object", "properties": self.parameters}
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": schema | ({"required": list(self.required)} if self.required else {}),
            "annotations": {"readOnlyHint": True, "openWorldHint": False},
        }

    def checked(self, arguments: JsonObject) -> JsonObject:
        """Return the arguments that were given. A model spells "not given" as null or ""."""
        given = {name: value for name, value in arguments.items() if value not in (None, "")}
        for name in (*given, *self.required):
            if (spec := self.parameters.get(name)) is None:
                wanted = f"takes only {', '.join(self.parameters)}, not '{excerpt(name, 40)}'"
            elif spec["type"] == "integer":
                if type(given.get(name)) is int and given[name] >= spec["minimum"]:
                    continue
                wanted = f"needs {name} to be a whole number, {spec['minimum']} or more"
            elif type(given.get(name)) is str and len(given[name]) <= _MAX_ARGUMENT_CHARS:
                continue
            else:
                wanted = f"needs {name} to be text of at most {_MAX_ARGUMENT_CHARS:,} characters"
            raise UsageError("invalid_argument", f"The {self.name} tool {wanted}.")
        return given


def _text(description: str) -> JsonObject:
    return {"type": "string", "description": description}


def _number(minimum: int, description: str) -> JsonObject:
    return {"type": "integer", "minimum": minimum, "description": description}


_REPO = {"repo": _text("A repository's path, as sessions gives it")}
_SESSION = {"session": _text("Exact id. Omit it for the only live session"), **_REPO}
_OFFSET = {"offset": _number(0, "Go on from an earlier next_offset")}

TOOLS = {
    tool.name: tool
    for tool in (
        Tool("sessions", "List the GJC coding sessions of each repository, live first.", _REPO),
        Tool(
            "snapshot",
            "What a GJC session is doing: state, questions, goal, todos, usage. Each field is "
            "confirmed, inferred, stale, unavailable or unknown; the last two never mean none.",
            _SESSION,
        ),
        Tool(
            "transcript",
            "A GJC session's newest messages. Use it only if the snapshot is not enough.",
            {
                **_SESSION,
                "limit": _number(1, "How many messages; 10 by default"),
                "after": _text("An earlier position, to read on from"),
                "entry": _text("A message's id, to read its whole text"),
                **_OFFSET,
            },
        ),
        Tool(
            "diff",
            "A GJC session's unstaged changes to tracked files.",
            {**_SESSION, "path": _text("Only this file"), **_OFFSET},
        ),
        Tool(
            "context",
            "The snapshot behind a GJC event, with its age.",
            {"context_id": _text("From the event")},
            required=("context_id",),
        ),
    )
}
