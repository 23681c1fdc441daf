"""The commands under `gjc sdk`, the flags that each one takes, and a strict parser."""

from __future__ import annotations

from .errors import GjcError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .store import Store

SWITCHES = {
    "all-events",
    "attach-only",
    "confirm",
    "help",
    "json",
    "json-input-stdin",
    "page",
    "strict",
    "until-idle",
    "wait",
}
NUMBERS = {"error-page", "help-page", "limit", "timeout-ms"}
CHOICES = {"scope": ["repo", "cwd", "worktree", "all"]}
UNPARSED = "unparsed"  # Before 0.17.3, such a command line gets usage text and no JSON.
REQUIRED = {"op", "query"}
INPUTS = ("json-input", "json-input-file", "json-input-stdin")

# Each command's arguments and own flags.
COMMANDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "sdk": ((), ()),
    "sdk session": ((), ()),
    "sdk session list": ((), ("scope", "repo")),
    "sdk session inspect": (("sessionId",), ("repo",)),
    "sdk session send": (("sessionId",), ("text", "op-ref", "wait", "timeout-ms", "repo", *INPUTS)),
    "sdk session status": (("sessionId", "opRef"), ("timeout-ms", "repo")),
    "sdk session tail": (
        ("sessionId",),
        (
            "cursor",
            "after-transcript-id",
            "until-idle",
            "strict",
            "all-events",
            "timeout-ms",
            "repo",
        ),
    ),
    "sdk session close": (("sessionId",), ("idempotency-key", *INPUTS)),
    "sdk session raw": ((), ()),
    "sdk session raw query": (("sessionId",), ("query", "cursor", "timeout-ms", "repo", *INPUTS)),
    "sdk session raw control": (
        ("sessionId",),
        ("op", "confirm", "idempotency-key", "timeout-ms", *INPUTS),
    ),
    "sdk session raw global": ((), ("op", "idempotency-key", "page", "limit", "cursor", *INPUTS)),
}
_HELP = {"help", "help-section", "help-page", "help-revision"}
_EVIDENCE = {"error-ref", "error-sha256", "error-page", "error-agent-dir", "json"}


# Before 0.17.3 all verbs share these, to which 0.16 added `scope`, `limit` and `json`.
_SHARED = (
    *("agent-dir", "repo", "op", "query", "idempotency-key", "confirm", "cursor", "text"),
    *("op-ref", "wait", "timeout-ms", "strict", "until-idle", "all-events", *INPUTS),
)


def options(store: Store, command: str) -> list[str]:
    if not store.current:
        return [*_SHARED, *(("scope", "limit", "json") if store.since(0, 16) else ())]
    common = (
        ["json", "agent-dir", "attach-only"] if store.since(0, 18, 9) else ["json", "agent-dir"]
    )
    takes_repo = store.since(0, 17, 5) or command.endswith(("list", "tail"))
    return [*(name for name in COMMANDS[command][1] if name != "repo" or takes_repo), *common]


class Line:
    """A command line, split up. `check` says whether GJC would take it."""

    def __init__(self, argv: list[str]) -> None:
        self.command = argv[0]
        self.arguments: list[str] = []
        self.flags: dict[str, Any] = {}
        self._problem: str | None = None
        words = argv[:0:-1]
        while words:
            word = words.pop()
            if word.startswith("-"):
                self._flag(word, words)
            elif not self.arguments and " " not in word and f"{self.command} {word}" in COMMANDS:
                self.command += f" {word}"
            else:
                self.arguments.append(word)

    def _flag(self, word: str, words: list[str]) -> None:
        name, equals, value = word.removeprefix("--").partition("=")
        if name in self.flags:
            self._problem = "usage_duplicate_option"
        self.flags[name] = True
        if name in SWITCHES:
            if equals:
                self._problem = "usage_invalid_option_value"
            return
        if not equals and words and not words[-1].startswith("-"):
            value = words.pop()
        self.flags[name] = value
        if not value:
            self._problem = "usage_missing_value"
        elif name in NUMBERS and value.isascii() and value.isdigit() and int(value) > 0:
            self.flags[name] = int(value)
        elif name in NUMBERS or value not in CHOICES.get(name, [value]):
            self._problem = "usage_invalid_option_value"

    def check(self, store: Store) -> None:
        allowed = set(options(store, self.command))
        if not store.current:
            self._check_old(allowed | {"help"})
        if "help" in self.flags:
            allowed |= _HELP
        elif self.command == "sdk" and "error-ref" in self.flags:
            allowed = _EVIDENCE
        if not self.flags.keys() <= allowed:
            raise GjcError("usage", diagnostic="usage_unknown_argument")
        if self._problem:
            raise GjcError("usage", diagnostic=self._problem)
        wanted = len(COMMANDS[self.command][0])
        if len(self.arguments) > wanted:
            raise GjcError("usage", diagnostic="usage_unknown_argument")
        required = REQUIRED.intersection(COMMANDS[self.command][1])
        incomplete = len(self.arguments) < wanted or required - self.flags.keys()
        if incomplete and "help" not in self.flags:
            raise GjcError("usage", diagnostic="usage_missing_value")

    def _check_old(self, allowed: set[str]) -> None:
        if unknown := sorted(self.flags.keys() - allowed):
            raise GjcError(UNPARSED, f"Unknown option '--{unknown[0]}'")
        if self.command == "sdk session close":
            raise GjcError(
                UNPARSED, "Expected verb to be one of: list, inspect, send, status, tail, raw"
            )
