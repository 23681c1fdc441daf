"""What a caller of `run` asks for, and what of that is refused before anything starts."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path

import attrs

from gjc_sdk._base.json import JsonObject, dumps
from gjc_sdk._base.records import to_plain
from gjc_sdk.core import SET_TOOLS, SessionRef, Writer, check_size, id_of
from gjc_sdk.errors import UsageError
from gjc_sdk.live.updates import AnyUpdate
from gjc_sdk.runner.output import OutputShape
from gjc_sdk.runner.outset import Start
from gjc_sdk.runner.plan import Plan
from gjc_sdk.runner.way import Terms, check_callbacks

OnUpdate = Callable[[AnyUpdate], object]
"""Is told of each update."""


@attrs.frozen(kw_only=True)
class Request:
    """The task that a caller of `run` gave.

    Attributes:
        origin: Where its repository was when it began, if that may have been another place.
    """

    input: JsonObject
    session: SessionRef
    worktree: str | None
    branch_may_exist: bool
    model: str | None
    thinking: str | None
    plan: Plan
    start: Start | None = None
    output: OutputShape | None
    on_update: OnUpdate | None
    stall_after: float
    origin: Path | None = None

    def digest(self, repo: Path) -> str:
        schema = self.output and self.output.schema
        parts = [self.input, id_of(self.session), self.worktree, self.model, self.thinking, schema]
        parts += filter(None, [to_plain(self.plan.given())])
        return hashlib.sha256(dumps([str(repo), *parts])).hexdigest()


def check_request(writer: Writer, request: Request, terms: Terms) -> None:
    """Refuse now what would otherwise fail when the agent is already at work."""
    check_callbacks(on_question=terms.on_question, on_update=request.on_update)
    is_given = request.session is not None
    if is_given and request.worktree is not None:
        raise UsageError("invalid_argument", "Give a session, or a worktree or branch, not both.")
    request.plan.check_use(writer.reader.repo, request.worktree, has_output=bool(request.output))
    check_size("turn.prompt", request.input)
    needs = {
        "session.create": not is_given,
        "turn.prompt": True,
        "session.close": not is_given,
        "turn.abort": is_given and terms.max_cost is not None,
        SET_TOOLS: is_given and terms.bars_subagents,
        "model.set": is_given and request.model is not None,
        "thinking.set": is_given and request.thinking is not None,
        "workflow.gate_answer": terms.on_question is not None,
    }
    writer.need_approver(*(name for name, is_needed in needs.items() if is_needed))
