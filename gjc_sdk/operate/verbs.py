"""The table of verbs: every write that a client offers.

One decorated method is one row. It gives the operation, which is also the name that consent goes
by; its parameters and body give the input; its docstring is the help. The blocking client, the
command and the MCP tool all follow from it. After adding one, run `make generate`.
"""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import attrs

from gjc_sdk import operate
from gjc_sdk._base.clients import ClientBase
from gjc_sdk._base.json import copy_of
from gjc_sdk._base.time import Deadline
from gjc_sdk.discover.directory import SessionRef
from gjc_sdk.inspect.records import Gate, Phase
from gjc_sdk.operate.answers import Answer, approving
from gjc_sdk.operate.consent import OPERATIONS
from gjc_sdk.operate.handle import SKILL_PREFIX, Handle
from gjc_sdk.operate.inputs import Images, checked_text, prompt_input, reference, todo_items
from gjc_sdk.operate.starts import checked_once
from gjc_sdk.operate.writer import Receipt, Writer

F = TypeVar("F", bound=Callable[..., Any])


@attrs.frozen(kw_only=True)
class Verb:
    """One row of the table.

    Attributes:
        method: The client's method. Its name is also the MCP tool's.
        operation: GJC's name for the write, by which it is allowed.
        command: The name of its `gjc-sdk` command.
        stdin: The parameter that the command reads from stdin or a file, as free text must be.
        disruptive: Whether it can stop or overwrite work.
    """

    method: Callable[..., Any]
    operation: str
    command: str
    stdin: str | None
    disruptive: bool

    @property
    def description(self) -> str:
        """Its docstring, up to the first section."""
        return re.split(r"\n\n[A-Z]\w+:\n", inspect.getdoc(self.method) or "")[0]

    @property
    def helps(self) -> dict[str, str]:
        """What its docstring says of each parameter."""
        section = (inspect.getdoc(self.method) or "").partition("\nArgs:\n")[2].partition("\n\n")[0]
        entries = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
        return {name: " ".join(text.split()) for name, text in entries}


VERBS: dict[str, Verb] = {}
"""The rows, by the names of their methods."""


def verb(
    operation: str, command: str, *, stdin: str | None = None, disruptive: bool = False
) -> Callable[[F], F]:
    def add(method: F) -> F:
        VERBS[method.__name__] = Verb(
            method=method, operation=operation, command=command, stdin=stdin, disruptive=disruptive
        )
        OPERATIONS.extend({operation} - {*OPERATIONS})
        return method

    return add


class Verbs(ClientBase, ABC):
    """The writes of `AsyncClient`."""

    _writer: Writer

    @abstractmethod
    async def _check_worktree(self, name: str | None, deadline: Deadline) -> None:
        """Refuse a worktree in which the agent would commit onto somebody's branch."""

    @abstractmethod
    def _check_resume(self, session_id: str) -> None:
        """Refuse a session in which a task's agent would work with nobody keeping its limits."""

    async def _control(
        self,
        operation: str,
        session: SessionRef,
        input: dict[str, Any],
        timeout: float | None,
        read_back: operate.controls.ReadBack | None = None,
    ) -> Receipt:
        deadline = self._deadline(timeout)
        return await operate.controls.control(
            self._writer, operation, session, input, deadline, read_back
        )

    @verb("turn.prompt", "send", stdin="prompt")
    async def send(
        self,
        session: SessionRef,
        prompt: str,
        *,
        images: Images = (),
        op_ref: str | None = None,
        retries: int = 0,
        timeout: float | None = None,
    ) -> Handle:
        """Send a prompt once, and return when GJC has accepted it.

        Args:
            images: The path of each image to show with it. Together they may have about 190 KB.
            op_ref: The prompt's reference. Make and store it first, to survive a crash.
            retries: How often to try again after a refusal that GJC marks both retryable
                and not applied, as for a busy session. Nothing else is ever tried again.

        Raises:
            UncertainError: It may have been sent, and looking it up did not tell.
        """
        input, deadline = prompt_input(prompt, images), self._deadline(timeout)
        return await operate.prompts.send(
            self._writer, session, input, op_ref, deadline, retries=retries
        )

    @verb("workflow.gate_answer", "answer")
    async def answer(
        self,
        session: SessionRef,
        gate: Gate | str,
        answer: Answer | Mapping[str, Any],
        *,
        timeout: float | None = None,
    ) -> Receipt:
        """Answer a pending question, if the question takes that answer.

        Args:
            gate: The question, or its id.
            answer: An `Answer`, or the response exactly as the gate's schema describes it.
        """
        deadline = self._deadline(timeout)
        return await operate.controls.answer_gate(self._writer, session, gate, answer, deadline)

    @verb("ask.answer", "answer-ask", stdin="answer")
    async def answer_ask(
        self, session: SessionRef, ask_id: str, answer: Any, *, timeout: float | None = None
    ) -> Receipt:
        """Answer an ask request with JSON data.

        The questions in a snapshot are gates, and not ask requests: use `answer` for those.
        """
        input = {"id": checked_text(ask_id, "id"), "answer": copy_of(answer)}
        return await self._control("ask.answer", session, input, timeout)

    @verb("turn.steer", "steer", stdin="text")
    async def steer(
        self, session: SessionRef, text: str, *, timeout: float | None = None
    ) -> Receipt:
        """Add a message to the running turn."""
        input = {"text": checked_text(text, "message"), "clientRef": str(reference(None))}
        return await self._control("turn.steer", session, input, timeout, operate.controls.steered)

    @verb("turn.follow_up", "follow-up", stdin="text")
    async def follow_up(
        self, session: SessionRef, text: str, *, timeout: float | None = None
    ) -> Receipt:
        """Queue a message for after the running turn.

        Where GJC keeps a record of that message's turn, the receipt's `handle` names it.
        """
        deadline = self._deadline(timeout)
        return await operate.controls.start_turn(
            self._writer, "turn.follow_up", session, text, deadline
        )

    @verb("turn.abort_and_prompt", "abort-and-prompt", stdin="text", disruptive=True)
    async def abort_and_prompt(
        self, session: SessionRef, text: str, *, timeout: float | None = None
    ) -> Receipt:
        """Stop the running turn, and start a new one with this prompt.

        Where GJC keeps a record of the new turn, the receipt's `handle` names it.
        """
        operation, deadline = "turn.abort_and_prompt", self._deadline(timeout)
        return await operate.controls.start_turn(self._writer, operation, session, text, deadline)

    @verb("skill.invoke", "invoke-skill", stdin="text")
    async def invoke_skill(
        self,
        session: SessionRef,
        name: str,
        text: str = "",
        *,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Handle:
        """Start a turn with one of GJC's skills, once.

        Args:
            name: The skill, such as `ralplan`.
            text: The request that the skill works on.
            op_ref: The turn's reference. It gets the prefix `skill:` if it lacks that.
        """
        input = {"name": checked_text(name, "skill's name")}
        input |= {"args": checked_text(text, "text")} if text else {}
        ref = reference(op_ref)
        ref = type(ref)(SKILL_PREFIX + ref.removeprefix(SKILL_PREFIX))
        deadline = self._deadline(timeout)
        return await operate.prompts.send(
            self._writer, session, input, ref, deadline, operation="skill.invoke"
        )

    @verb("workflow.plan_approve", "approve-plan")
    async def approve_plan(
        self,
        session: SessionRef,
        gate: Gate | str,
        *,
        choice: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Decide on a plan that waits for approval. Approving it lets the agent carry it out.

        Args:
            gate: The pending approval, or its id.
            choice: One of its options. By default it is the one that approves.
        """
        answer = approving if choice is None else Answer.choose(choice)
        deadline = self._deadline(timeout)
        return await operate.controls.answer_gate(
            self._writer, session, gate, answer, deadline, operate.controls.APPROVE
        )

    @verb("model.set", "set-model")
    async def set_model(
        self, session: SessionRef, model: str, *, timeout: float | None = None
    ) -> Receipt:
        """Switch a running session to one of GJC's model profiles.

        Your saved default stays as it is. GJC would save a single model as that default, so one is
        refused here. Name it when you create, fork or resume the session.

        Args:
            model: The profile, as `gajae-code/PROFILE`.
        """
        return await operate.models.set_model(self._writer, session, model, self._deadline(timeout))

    @verb("thinking.set", "set-thinking")
    async def set_thinking(
        self, session: SessionRef, level: str, *, timeout: float | None = None
    ) -> Receipt:
        """Change how much a session's model thinks. Your saved default stays as it is.

        Args:
            level: One of the model's levels, such as `low` or `high`.
        """
        return await operate.models.set_thinking(
            self._writer, session, level, self._deadline(timeout)
        )

    @verb("compaction.run", "compact", disruptive=True)
    async def compact(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Have GJC summarise a session's history, to make room in the context window."""
        return await self._control("compaction.run", session, {}, timeout)

    @verb("mode.goal.operate", "create-goal", stdin="objective")
    async def create_goal(
        self, session: SessionRef, objective: str, *, timeout: float | None = None
    ) -> Receipt:
        """Give a session a goal. From its next prompt on, the agent works until that is met."""
        input = {"op": "create", "objective": checked_text(objective, "objective")}
        return await operate.controls.change_goal(
            self._writer, session, input, self._deadline(timeout)
        )

    @verb("mode.goal.operate", "pause-goal")
    async def pause_goal(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Pause a session's goal, so that the agent stops when its run ends."""
        input = {"op": "pause"}
        return await operate.controls.change_goal(
            self._writer, session, input, self._deadline(timeout)
        )

    @verb("mode.goal.operate", "resume-goal")
    async def resume_goal(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Make a session's paused goal active again."""
        input = {"op": "resume"}
        return await operate.controls.change_goal(
            self._writer, session, input, self._deadline(timeout)
        )

    @verb("mode.goal.operate", "drop-goal", disruptive=True)
    async def drop_goal(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Give a session's goal up."""
        input = {"op": "drop"}
        return await operate.controls.change_goal(
            self._writer, session, input, self._deadline(timeout)
        )

    @verb("turn.abort", "abort", disruptive=True)
    async def abort(self, session: SessionRef, *, timeout: float | None = None) -> Receipt:
        """Stop the running turn.

        The receipt's `applied` is true only if this call stopped a turn, and the session was
        then seen to be still.
        """
        return await operate.controls.abort(self._writer, session, self._deadline(timeout))

    @verb("todo.replace", "todos", stdin="phases", disruptive=True)
    async def replace_todos(
        self,
        session: SessionRef,
        phases: Iterable[Phase | Mapping[str, Any]],
        *,
        timeout: float | None = None,
    ) -> Receipt:
        """Replace all of a session's todos.

        Args:
            phases: A list of phases with their tasks, such as
                `[{"name": "Fix", "tasks": [{"content": "Round totals", "status": "pending"}]}]`.
        """
        items = todo_items(phases)
        read_back = operate.controls.shows("todos.phases", lambda found: todo_items(found) == items)
        return await self._control("todo.replace", session, {"items": items}, timeout, read_back)

    @verb("session.rename", "rename")
    async def rename(
        self, session: SessionRef, name: str, *, timeout: float | None = None
    ) -> Receipt:
        """Give a session a title."""
        input = {"name": checked_text(name, "name")}
        read_back = operate.controls.shows("metadata.name", lambda found: found == name)
        return await self._control("session.rename", session, input, timeout, read_back)

    @verb("session.create", "create")
    async def create_session(
        self,
        *,
        worktree: str | None = None,
        model: str | None = None,
        thinking: str | None = None,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Start a session, and GJC's broker if none runs.

        Args:
            worktree: The name of a Git worktree for GJC to make and start it in. The name of a
                branch that has no worktree is refused, and so is a worktree with uncommitted work.
            model: Its model as `provider/model`, or a model profile as `gajae-code/PROFILE`. Your
                saved default stays as it is. It must be a profile before GJC 0.16, and before
                0.19 if you have a default profile.
            thinking: Its thinking level.
            op_ref: The idempotency key. Make and store it first, to survive a crash.
        """
        deadline, key = self._deadline(timeout), reference(op_ref)
        repo = self._writer.reader.repo
        async with checked_once(
            repo, worktree, key, lambda: self._check_worktree(worktree, deadline)
        ):
            return await operate.lifecycle.create(
                self._writer, worktree, key, deadline, model=model, thinking=thinking
            )

    @verb("session.fork", "fork")
    async def fork_session(
        self,
        session: SessionRef,
        *,
        model: str | None = None,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Start a new session from the history of a live, stopped or closed one.

        Args:
            model: Its model from now on, named as when a session is created.
            op_ref: The idempotency key.
        """
        return await operate.lifecycle.fork(
            self._writer, session, model, op_ref, self._deadline(timeout)
        )

    @verb("session.resume", "resume")
    async def resume_session(
        self,
        session: SessionRef,
        *,
        model: str | None = None,
        op_ref: str | None = None,
        timeout: float | None = None,
    ) -> Receipt:
        """Start a stopped or closed session again.

        Args:
            model: Its model from now on, named as when a session is created.
            op_ref: The idempotency key.
        """
        return await operate.lifecycle.resume(
            self._writer, session, model, op_ref, self._deadline(timeout), self._check_resume
        )

    @verb("session.close", "close", disruptive=True)
    async def close_session(
        self, session: SessionRef, *, op_ref: str | None = None, timeout: float | None = None
    ) -> Receipt:
        """Stop a session, even in mid-turn. Its history is kept.

        Args:
            op_ref: The idempotency key.
        """
        return await operate.lifecycle.close(self._writer, session, op_ref, self._deadline(timeout))
