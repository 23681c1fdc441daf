"""A delegated task, for a person: its progress, its questions and its end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gjc_sdk._base.text import printable, quoted
from gjc_sdk.cli.views import texts
from gjc_sdk.cli.views.parts import amount
from gjc_sdk.cli.views.texts import known
from gjc_sdk.core import FAILURES, PLANNED, CommandLine, Gate, items_of

if TYPE_CHECKING:
    from gjc_sdk.coordinator import CoordinatorEvent, CoordinatorTurn, Delegation


def event(happened: CoordinatorEvent) -> str:
    clock = f"{happened.at.astimezone():%H:%M:%S}" if happened.at else " " * 8
    subject = happened.question_id or happened.turn_id or happened.session_id or ""
    return printable(f"{clock}  {happened.kind:<22} {subject}")


def question(asked: Gate) -> str:
    return f"Question:\n{texts.question(asked)}"


def plan(result: Delegation) -> str:
    assert result.turn is not None
    found = result.turn.plan
    if not found.has_value:
        return f"The plan could not be read: it is {known(found)}."
    if found.reason == "last_message":
        return f"The agent wrote no plan file. Its last message:\n{quoted(found.value)}"
    return f"The plan, from {found.source}:\n{quoted(found.value)}"


def delegation(result: Delegation, command: CommandLine, max_cost: float | None) -> str:
    turn, handle = result.turn, result.handle
    if handle is None:
        return texts.verdict(result.status, result.reason, result.message)
    facts = [
        f"Turn: {handle.turn_id}" + " (inferred: GJC's reply did not name it)" * handle.inferred,
        f"Session: {handle.session_id}" + " (stopped)" * result.stopped.get(False),
        *([f"Branch: {result.worktree}"] if result.worktree else []),
        *([f"Artifact: {turn.artifact_path}"] if turn is not None and turn.artifact_path else []),
        *([f"Cost: {amount(result.cost)}, {known(result.cost)}"] if result.cost.has_value else []),
        *result.problems,
    ]
    lines = [texts.verdict(result.status, result.reason, result.message), *map(printable, facts)]
    allow = ["sessions"] * (max_cost is not None) + ["questions"] * bool(items_of(result.pending))
    flags = ["--allow", ",".join(allow)] if allow else []
    flags += [] if max_cost is None else ["--max-cost", str(max_cost), "--subagents"]
    attach = printable(command("delegate attach", handle.turn_id, flags=flags))
    if turn is None:
        return "\n".join([*lines, f"Go on with: {attach}"])
    if result.reason == PLANNED:
        lines += [plan(result), *map(question, items_of(turn.pending))]
        return "\n".join([*lines, f"Nothing is approved. To answer: {attach}"])
    # An open turn has a failure or a reply only if its session says that it is over.
    missed = not turn.ended and (turn.status in FAILURES or bool(turn.replies))
    if missed:
        lines.append("The session says that the turn is over, but the Coordinator missed its end.")
    elif result.ended_at is None:
        lines += [*_unfinished(turn, command), f"Go on with: {attach}"]
    elif result.ok and not turn.at_rest.has_value:
        lines.append(f"Whether the agent had more to do after its turn is {known(turn.at_rest)}.")
    if turn.plan.has_value:
        lines.append(plan(result))
    if result.tail is not None and result.tail.has_value and not missed:
        lines.append("The session's latest message, which may be an earlier turn's:")
        lines.append(quoted(result.tail.value))
    if turn.reply.has_value and turn.reply.value:
        part = "Part of the reply" if turn.reply.partial else "Reply"
        so_far = " so far" * (turn.ended and result.ended_at is None)
        lines += [f"{part}{so_far}, {known(turn.reply)}:", quoted(turn.reply.value)]
    return "\n".join(lines)


def _unfinished(turn: CoordinatorTurn, command: CommandLine) -> list[str]:
    lines = list(map(question, items_of(turn.pending)))
    if turn.ended and turn.at_rest.get() is False:
        goal = ": its goal is still active" * turn.goal_continues.get(False)
        lines.insert(0, f"The turn has ended, but the agent is not at rest{goal}.")
    if turn.pending.reason == "unsupported_gate":
        snapshot = printable(command("snapshot", turn.session_id))
        lines.append(f"The Coordinator cannot carry this question. See it with: {snapshot}")
    elif not turn.pending.has_value:
        lines.append(f"Whether a question waits is {known(turn.pending)}.")
    if turn.quiet_since is not None:
        seen = "is not working" if turn.live.get(False) else "does not answer"
        lines.append(
            f"GJC calls the turn {printable(str(turn.recorded))}, but the session {seen} "
            f"(so since {turn.quiet_since.astimezone():%H:%M:%S}). Do not send the task again."
        )
    return lines
