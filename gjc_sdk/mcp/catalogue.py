"""The tools as a model sees them. Every word here is paid for on each of its turns."""

from __future__ import annotations

import functools
import inspect
import json
import typing
from collections.abc import Iterable
from typing import Any, NamedTuple

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.text import excerpt
from gjc_sdk.core import OPERATIONS, VERBS, AllowList, Answer, Verb
from gjc_sdk.errors import UsageError

# Codex gives up on a call after 60 seconds.
MAX_WAIT = 45

_MAX_ARGUMENT_CHARS = 4096
# The server chooses the first three. With images, a model could send any picture on the machine.
_NOT_OFFERED = ("timeout", "op_ref", "retries", "images", "self")


class Tool(NamedTuple):
    """One tool. One that writes to a session has a `verb`."""

    name: str
    description: str
    parameters: dict[str, JsonObject]
    required: tuple[str, ...] = ()
    verb: Verb | None = None

    @property
    def writes(self) -> bool:
        return self.name not in READ_TOOLS

    def schema(self) -> JsonObject:
        required = {"required": list(self.required)} if self.required else {}
        return {"type": "object", "properties": self.parameters, **required}

    def describe(self) -> JsonObject:
        hints = {"readOnlyHint": True, "openWorldHint": False}
        if self.writes:
            hints = {
                "readOnlyHint": False,
                "destructiveHint": self.verb is not None and self.verb.disruptive,
                # A repeated call is recognised for an hour, and not for ever.
                "idempotentHint": False,
                # The agent that it drives has a shell and a network.
                "openWorldHint": True,
            }
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self.schema(),
            "annotations": hints,
        }

    def checked(self, arguments: JsonObject) -> JsonObject:
        """Return the arguments that were given. A model spells "not given" as null or ""."""
        given = {name: value for name, value in arguments.items() if value not in (None, "")}
        for name in (*given, *self.required):
            if name not in self.parameters:
                offered = ", ".join(self.parameters) or "no arguments"
                fault = f"takes only {offered}, not '{excerpt(name, 40)}'"
            elif name not in given:
                fault = f"needs {name}"
            elif not _validator()(rule := self._rule(name)).is_valid(given[name]):
                fault = f"needs {name} to fit {json.dumps(rule)}"
            else:
                continue
            raise UsageError("invalid_argument", f"The {self.name} tool {fault}.")
        return given

    def _rule(self, name: str) -> JsonObject:
        """Return a parameter's schema, with the limit that is not worth a model's tokens."""
        rule = {key: value for key, value in self.parameters[name].items() if key != "description"}
        is_free = name in ("prompt", "comment") or (self.verb and name == self.verb.stdin)
        if rule.get("type") == "string" and not is_free:
            rule["maxLength"] = _MAX_ARGUMENT_CHARS
        return rule


@functools.cache
def _validator() -> Any:
    """JSON Schema takes 1.0 for an integer, and Python does not."""
    from jsonschema import Draft202012Validator, validators

    whole = Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, x: type(x) is int)
    return validators.extend(Draft202012Validator, type_checker=whole)  # type: ignore[no-untyped-call]


def _text(description: str) -> JsonObject:
    return {"type": "string", "description": description}


def _number(minimum: int, description: str) -> JsonObject:
    return {"type": "integer", "minimum": minimum, "description": description}


def _texts(description: str) -> JsonObject:
    return {"type": "array", "items": {"type": "string"}, "description": description}


_REPEAT = {"repeat_of": _text("Only to do the same thing again: its write_id")}
_REPO = {"repo": _text("A repository's path, as overview gives it")}
_SESSION = {"session": _text("Exact id or @name. Omit it for the only live session"), **_REPO}
_NAMED_SESSION = {"session": _text("Exact id or @name")}
_OFFSET = {"offset": _number(0, "Go on from an earlier next_offset")}
_ANSWER = {
    "choose": _texts("Options, by label"),
    "text": _text("Or an answer in free text"),
    "ask_back": _text("Or a question about the question"),
}

READ_TOOLS = {
    tool.name: tool
    for tool in (
        Tool(
            "overview",
            "Every live GJC coding session in looked_in, those that need the user first: @name, "
            "state, question, running tool, last turn, todos, cost. Start here. Each field is "
            "confirmed, inferred, stale, unavailable or unknown; the last two never mean none.",
            {**_REPO, **_OFFSET},
        ),
        Tool("sessions", "List the ids of each repository's GJC sessions, stopped too.", _REPO),
        Tool(
            "snapshot",
            "What one GJC session is doing: state, questions, goal, todos, usage. Each field is "
            "confirmed, inferred, stale, unavailable or unknown; the last two never mean none.",
            _SESSION,
        ),
        Tool(
            "transcript",
            "A GJC session's newest messages and tool calls. Use it only if the snapshot is not "
            "enough.",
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
            "A GJC session's commits and its staged and new files, and its unstaged lines.",
            {**_SESSION, "path": _text("Only this file"), **_OFFSET},
        ),
        Tool(
            "status",
            "What became of a prompt sent to a GJC session: its status, reply or question. Only "
            "succeeded is success, and unknown does not mean that it was not sent.",
            {
                **_NAMED_SESSION,
                "op_ref": _text("The prompt's reference"),
                "wait": _number(0, f"Seconds to wait for its end or a question, up to {MAX_WAIT}"),
                **_REPO,
            },
            required=("session", "op_ref"),
        ),
        Tool(
            "report",
            "How GJC tasks stand, newest first: status, question, cost, branch. Only a confirmed "
            "true in verified means that the work passed its check.",
            {"task": _text("A name, for its reply, check output and diff"), **_REPO, **_OFFSET},
        ),
        Tool(
            "context",
            "The snapshot behind a GJC event, with its age.",
            {"context_id": _text("From the event")},
            required=("context_id",),
        ),
    )
}


def tools_for(
    operations: Iterable[str], max_cost: float | None, *, context: bool
) -> dict[str, Tool]:
    """Return all tools of a server or of the Hermes plugin.

    `max_cost` adds the tools for tasks, and `context` needs a watcher's state.
    """
    reads = {name: tool for name, tool in READ_TOOLS.items() if context or name != "context"}
    tasks = () if max_cost is None else _task_tools(max_cost)
    return reads | write_tools(operations) | {tool.name: tool for tool in tasks}


def _task_tools(max_cost: float) -> tuple[Tool, ...]:
    cap = {"type": "number", "minimum": 0, "maximum": max_cost}
    limits = {
        "max_cost": cap | {"description": "The cap on all that the task costs"},
        "deadline": _number(1, "The limit on all of its time, in seconds"),
    }
    start = {
        "name": _text("A new name, which is also its Git branch"),
        "prompt": _text("What to do, in full"),
        "check": _text("A shell command that must pass on the committed work, such as the tests"),
        "setup": _text("A shell command that makes the new worktree ready"),
        "copy": _texts("Patterns of ignored files to bring into it"),
        "protect": _texts("Patterns of files that fail the check if changed"),
        "model": _text("Only if the user named one: provider/model"),
    }
    revise = {"task": _text("Its name"), "comment": _text("What to change. Omit it to try again")}
    return (
        Tool(
            "start_task",
            "GJC: Queue a coding task in a session, worktree and branch of its own, and return at "
            f"once. By default it may cost {max_cost:g} and take an hour.",
            start | limits | _REPO | _REPEAT,
            required=("name", "prompt"),
        ),
        Tool(
            "revise",
            "GJC: Send the user's comment to a task that has ended. It goes on under its check.",
            revise | limits | _REPO | _REPEAT,
            required=("task",),
        ),
    )


def write_tools(operations: Iterable[str]) -> dict[str, Tool]:
    """Return a tool for each verb of these operations, by name. A string may hold several."""
    allowed = AllowList(*operations).names
    if strangers := sorted(allowed - {*OPERATIONS}):
        raise UsageError(
            "invalid_argument",
            f"'{strangers[0]}' allows writes of the Coordinator, for which this server has no "
            f"tools. Choose from {', '.join(OPERATIONS)}.",
        )
    return {name: _tool_of(name, verb) for name, verb in VERBS.items() if verb.operation in allowed}


def _tool_of(name: str, verb: Verb) -> Tool:
    """A tool's description is its method's docstring, and its parameters are the method's."""
    hints = typing.get_type_hints(verb.method)
    helps = {key: {"description": text} for key, text in verb.helps.items()}
    parameters: dict[str, JsonObject] = {}
    required = []
    for key, parameter in inspect.signature(verb.method).parameters.items():
        if key in _NOT_OFFERED:
            continue
        if Answer in typing.get_args(hints[key]):
            parameters |= _ANSWER
            continue
        own = {"session": _NAMED_SESSION["session"], "gate": _text("The question's id")}
        parameters[key] = own.get(key) or _schema_of(hints[key]) | helps.get(key, {})
        if parameter.default is inspect.Parameter.empty:
            required.append(key)
    parameters |= _REPO | _REPEAT
    summary = " ".join(verb.description.partition("\n\n")[0].split())
    return Tool(name, f"GJC: {summary}", parameters, tuple(required), verb)


def _schema_of(hint: Any) -> JsonObject:
    if typing.get_origin(hint) is Iterable:
        # Some providers refuse an object with no properties unless it says that it is open.
        return {"type": "array", "items": {"type": "object", "additionalProperties": True}}
    kinds = {str: "string", bool: "boolean", int: "integer"}
    kind = next((kinds[k] for k in (hint, *typing.get_args(hint)) if k in kinds), None)
    return {} if kind is None else {"type": kind, **({"minimum": 0} if kind == "integer" else {})}


def arguments_for(tool: Tool, given: JsonObject) -> JsonObject:
    """Turn a write tool's arguments into its method's."""
    if not _ANSWER.keys() <= tool.parameters.keys():
        return given
    # A model that fills in every parameter gives an empty list beside its text.
    ways = [way for way in _ANSWER if given.get(way)] or [way for way in _ANSWER if way in given]
    if len(ways) != 1:
        raise UsageError("invalid_argument", f"Give exactly one of {', '.join(_ANSWER)}.")
    value = given[ways[0]]
    answer = Answer.choose(*value) if ways == ["choose"] else getattr(Answer, ways[0])(value)
    return {key: item for key, item in given.items() if key not in _ANSWER} | {"answer": answer}
