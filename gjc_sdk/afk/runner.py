"""One attempt, from the checks before it to its result."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Self

import attrs

from gjc_sdk._base.clients import DEFAULT_TIMEOUT as CALL_TIMEOUT
from gjc_sdk._base.files import exclusively, write_atomically, writing_to
from gjc_sdk._base.paths import program_path, user_path
from gjc_sdk._base.spans import seconds_in
from gjc_sdk._base.text import excerpt, scrub
from gjc_sdk._base.time import Deadline, now, positive
from gjc_sdk.afk.attempt import (
    CHANGES_UNREAD,
    NEXT_STEPS,
    NOT_COMMITTED,
    RUN_MODE,
    Attempt,
    Verdict,
    ending_for,
    verdict_for,
)
from gjc_sdk.afk.checkout import MainCheckout, Worktree
from gjc_sdk.afk.command import HERMES_CHAT, CommandRunner, refuse_if_running
from gjc_sdk.afk.envelope import counted, write_envelope
from gjc_sdk.afk.handoff import REQUEST_FILE, Handoff, build_prompt
from gjc_sdk.afk.job import Assignment, AttemptLimits, Log, Run
from gjc_sdk.afk.session import SessionRunner, refuse_if_working
from gjc_sdk.afk.verdict import user_signs, with_changes, with_claim
from gjc_sdk.client import AsyncClient, TransportName
from gjc_sdk.core import (
    MAX_REPLY_BYTES,
    Approver,
    Command,
    Gate,
    Ignorer,
    Judgement,
    Status,
    StrPath,
    checked_approver,
    checked_text,
    items_of,
)
from gjc_sdk.errors import UsageError

DEFAULT_TIMEOUT = 4 * 3600.0
DEFAULT_GRACE = 30.0
DEFAULT_SILENCE = 1800.0

CUT_SHORT = "The attempt was cut short. Whatever it had done is still in the worktree and the log."
NOBODY_APPROVES = "Any other runner has all of your permissions, and nobody approves its steps."

_IGNORING_SECONDS = 30.0
_MODES = ("auto", "native", "phased", "basic", "fallback")
# How each reads a prompt on stdin and prints its answer.
_NATIVE = {"claude": ("claude", "--print"), "codex": ("codex", "exec", "-")}


class AsyncRunner:
    """Makes unattended attempts with Hermes, GJC or any command.

    The runner has all of your permissions and nobody approves its steps. The worktree is only its
    working directory, so it can reach other files too.

    Args:
        runner: `"hermes"`, `"gjc"`, or a program or argv that reads the prompt on stdin.
            Else `RED_AFK_RUNNER`, else Hermes.
        timeout: The seconds that a run may take.
        grace: The seconds that it may linger after its sentinel.
            Else `RED_AFK_WATCHDOG_GRACE_S`, else 30.
        silence: The seconds that GJC or a command may show no sign of life.
            Else `RED_AFK_STALL_KILL_THRESHOLD_S`, else 1800.
        exhausted: Regular expressions. If there is no sentinel and one is found at the end of
            the output, the quota counts as spent, however the run ended.
        model: For GJC or Hermes, the model, by the name that the runner knows it by.
        max_cost: For GJC, stop the work once it has cost this much.
        subagents: For GJC, whether it may start subagents. By default only without a cap.
        hermes: Hermes's program, as a path or an argv prefix. Else `HERMES_BIN`, else `hermes`.
        hermes_args: More arguments for `hermes chat`, such as `["--max-turns", "200"]`.
        approver: For GJC, decides on `session.create`, `turn.prompt` and `session.close`.
            It is asked about all three before anything is created.
        gjc: For GJC, as for `AsyncClient`.
        agent_dir: For GJC, as for `AsyncClient`.
        transport: For GJC, as for `AsyncClient`.
        start_broker: For GJC, as for `AsyncClient`.
        max_reply_bytes: For GJC, as for `AsyncClient`.
        call_timeout: For GJC, as `timeout` is for `AsyncClient`.

    Raises:
        UsageError: The chosen runner cannot obey one of these.
    """

    def __init__(
        self,
        runner: Command | None = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        grace: float | None = None,
        silence: float | None = None,
        exhausted: Iterable[str] = (),
        model: str | None = None,
        max_cost: float | None = None,
        subagents: bool | None = None,
        hermes: Command | None = None,
        hermes_args: Sequence[str] = (),
        approver: Approver | None = None,
        gjc: Command | None = None,
        agent_dir: StrPath | None = None,
        transport: TransportName = "auto",
        start_broker: bool = False,
        max_reply_bytes: int = MAX_REPLY_BYTES,
        call_timeout: float = CALL_TIMEOUT,
    ) -> None:
        self._name, argv = _choose(runner)
        self._limits = AttemptLimits(
            positive("timeout", timeout),
            _seconds("grace", grace, "RED_AFK_WATCHDOG_GRACE_S", DEFAULT_GRACE),
            _seconds("silence", silence, "RED_AFK_STALL_KILL_THRESHOLD_S", DEFAULT_SILENCE),
        )
        self._signs = user_signs(exhausted)
        checked_approver(approver)
        model = None if model is None else checked_text(model, "model")
        is_gjc, is_hermes = (not argv and self._name == name for name in ("gjc", "hermes"))
        cannot_be_obeyed = {
            "Only GJC and Hermes can be given a model.": model is not None and bool(argv),
            "Only GJC tells its cost, so only it takes a cap.": max_cost is not None and not is_gjc,
            "Only GJC's subagents can be allowed or barred.": subagents is not None and not is_gjc,
            f"Only GJC takes an approver. {NOBODY_APPROVES}": approver is not None and not is_gjc,
            "Hermes's program and arguments go with Hermes as the runner.": (
                bool(hermes or hermes_args) and not is_hermes
            ),
            "Hermes prints only at the end, so its silence cannot be limited. Use the timeout.": (
                silence is not None and is_hermes
            ),
        }
        for refusal, applies in cannot_be_obeyed.items():
            if applies:
                raise UsageError("invalid_argument", refusal)
        positive("call_timeout", call_timeout)

        def connect(worktree: StrPath, approver: Approver | None) -> AsyncClient:
            return AsyncClient(
                worktree,
                gjc=gjc,
                agent_dir=agent_dir,
                transport=transport,
                approver=approver,
                timeout=call_timeout,
                start_broker=start_broker,
                max_reply_bytes=max_reply_bytes,
            )

        self._connect = connect
        self._runner: CommandRunner | SessionRunner
        if argv:
            self._runner = CommandRunner(argv)
        elif is_gjc:
            self._runner = SessionRunner(connect, approver, model, max_cost, subagents)
        else:
            argv = _argv("hermes", hermes or os.environ.get("HERMES_BIN") or "hermes")
            argv += [*HERMES_CHAT, *[f"--model={model}"] * (model is not None)]
            argv += _argv("hermes_args", hermes_args) if hermes_args else ()
            self._runner = CommandRunner(argv, is_hermes=True)

    def __repr__(self) -> str:
        return f"AsyncRunner({self._name!r})"

    async def aclose(self) -> None:
        """Close the runner. Each attempt has already ended the processes that it started."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def run(
        self, worktree: StrPath, *, request: str | None = None, log: StrPath | None = None
    ) -> Attempt:
        """Make one attempt at the task in `../handoff.md`. The worktree is never cleaned.

        A runner that fails, hangs or runs out of quota is a result, and an error means that none
        got to work. Cancelling this, or Ctrl-C, ends the runner first.

        Args:
            worktree: The root of a linked Git worktree.
            request: What the operator adds to the task. Else `RED_AFK_REQUEST`.
            log: The file to append the output to. Else `afk.log` beside the handoff.

        Raises:
            UncertainError: GJC may have created a session. Look it up by `op_ref`.
        """
        tree = Worktree(worktree)
        handoff = Handoff(tree.path)
        log_path = user_path(log or handoff.path.with_name("afk.log")).resolve()
        with (
            exclusively(tree.path, tree.in_use("Let it finish.")),
            closing(Log(log_path)) as output,
        ):
            # The lock dies with a killed command, and its runner may not.
            refuse_if_running(tree)
            await refuse_if_working(tree, self._connect)
            # Any runner may start GJC, and then commit.
            await Ignorer(set())(tree.path, Deadline(_IGNORING_SECONDS))
            has_request = _leave_request(request, handoff.path.with_name(REQUEST_FILE))
            main = MainCheckout(tree, log_path)
            await tree.remember()
            await main.remember()
            prompt = build_prompt(await tree.latest_commits(), has_request=has_request)
            started_at, start = now(), time.monotonic()
            run = await self._runner.run(Assignment(tree, prompt, self._limits, output))
            duration = round(time.monotonic() - start, 3)
            changes = await tree.changes(log_path)
            work, notes = with_changes(self._judged(run), changes, tree.branch), handoff.notes()
            status, questions = verdict_for(work), map(_in_words, items_of(run.pending))
            attempt = Attempt(
                status=status,
                work_status=work.status,
                reason=work.reason,
                message=work.message and scrub(work.message),
                pending=run.pending,
                next_step=NEXT_STEPS[status],
                notes=scrub("\n\n".join(filter(None, (notes.text, *questions)))),
                runner=self._name,
                run_mode=RUN_MODE,
                worktree=str(tree.path),
                ending=ending_for(run.end),
                exit_code=run.exit_code,
                session_id=run.session_id,
                stopped=run.leftover is None,
                started_at=started_at,
                duration=duration,
                changes=changes,
                main_checkout_changed=await main.changed(),
                tail=run.message.scrubbed,
                log=str(log_path),
                warnings=(),
                envelope="",
                text=run.text and scrub(run.text),
                resets_at=run.resets_at if status is Verdict.EXHAUSTED else None,
                cost=run.cost,
            )
        warnings = (*_warnings(attempt, run, tree), run.leftover, notes.warning, output.warning)
        attempt = attrs.evolve(attempt, warnings=tuple(filter(None, warnings)))
        envelope = write_envelope(attempt, handoff.worker, handoff.number)
        return attrs.evolve(attempt, envelope=envelope)

    def _judged(self, run: Run) -> Judgement:
        outputs = [run.message.text, *[run.stderr.text] * (run.exit_code != 0)]
        has_sign = any(sign.search(text) for sign in self._signs for text in outputs)
        return with_claim(run.end, run.message.claim, has_sign=has_sign)


def _warnings(attempt: Attempt, run: Run, tree: Worktree) -> Iterator[str | None]:
    end = run.end
    if attempt.reason in (NOT_COMMITTED, CHANGES_UNREAD):
        yield attempt.message
    if attempt.main_checkout_changed.get():
        yield "The main checkout changed during the attempt. The runner may have done that."
    if end.status is Status.TIMED_OUT:
        yield end.message
    if end.status is Status.OVER_BUDGET:
        yield "The work was stopped to keep the cap on its cost."
    if programs := excerpt(", ".join(run.cut_off)):
        yield f"It left {programs} running, which was cut off. That may have had work to do."
    if attempt.exit_code:
        yield f"The runner exited with {attempt.exit_code}."
    if changes := attempt.changes.get():
        if attempt.ok and not changes.commits:
            yield "The runner says that it is done, but it made no commit."
        if changes.uncommitted:
            yield f"The worktree has {counted(changes.uncommitted, 'uncommitted file')}."
        if changes.branch != tree.branch:
            yield f"The worktree is no longer on {tree.branch or 'a detached HEAD'}."


def _in_words(gate: Gate) -> str:
    options = [f"- {option.label}" for option in gate.options]
    return "\n".join([f"GJC asked: {gate.prompt or '(no text)'}", *options])


def _leave_request(request: str | None, path: Path) -> bool:
    """Put the operator's request where the prompt says, and say whether there is one."""
    if request is None:
        request = os.environ.get("RED_AFK_REQUEST", "")
    if isinstance(request, str) and not request.strip():
        return False
    with writing_to(path):
        write_atomically(
            path, checked_text(request, "request").encode(errors="replace"), mode=0o600
        )
    return True


def runs_gjc(runner: Command | None) -> bool:
    return _choose(runner) == ("gjc", ())


def _choose(runner: Command | None) -> tuple[str, Sequence[str]]:
    """Give a runner's name and its argv, which is empty for `hermes` and `gjc`."""
    if (mode := _variable("RED_AFK_RUN_MODE").lower() or "auto") not in _MODES:
        message = f"RED_AFK_RUN_MODE is '{excerpt(mode)}'. Choose from {', '.join(_MODES)}."
        raise UsageError("invalid_argument", message)
    if runner is None:
        runner = _variable("RED_AFK_RUNNER") or "hermes"
    word = runner.lower() if isinstance(runner, str) else ""
    if word in ("hermes", "gjc"):
        return word, ()
    argv = _NATIVE.get(word) or _argv("runner", runner)
    name = Path(argv[0]).name
    if name in _NATIVE and mode != "fallback":
        raise UsageError(
            "native_runner",
            f"/afk has its own path for {name}, which does more than this fallback. "
            "Use that, or force the fallback with RED_AFK_RUN_MODE=fallback.",
        )
    return name, argv


def _argv(name: str, command: Command) -> list[str]:
    """Turn a program, or a program and its arguments, into an argv. No shell is involved."""
    try:
        given = [command] if isinstance(command, str | os.PathLike) else list(command)
        argv = [os.fsdecode(word) for word in given]
    except TypeError:
        argv = []
    if not argv or not argv[0] or any("\0" in word for word in argv):
        raise UsageError("invalid_argument", f"{name} must be a word or a list of arguments.")
    if name != "hermes_args":
        argv[0] = program_path(given[0] if isinstance(given[0], os.PathLike) else argv[0])
    return argv


def _seconds(name: str, given: float | None, variable: str, default: float) -> float:
    """Take a time from the caller, else from the orchestrator's variable."""
    if given is not None:
        return positive(name, given)
    return seconds_in(variable, text) if (text := _variable(variable)) else default


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
