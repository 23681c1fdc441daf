"""One attempt, from the checks before it to its result."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Self

import attrs

from gjc_sdk._base.files import exclusively, write_atomically, writing_to
from gjc_sdk._base.time import now, positive
from gjc_sdk.afk import choice
from gjc_sdk.afk.attempt import NEXT_STEPS, Attempt, Ending, Verdict
from gjc_sdk.afk.checkout import MainCheckout, Worktree, linked_worktree
from gjc_sdk.afk.command import CommandRunner, hermes_runner
from gjc_sdk.afk.envelope import counted, write_envelope
from gjc_sdk.afk.handoff import Handoff
from gjc_sdk.afk.log import Log
from gjc_sdk.afk.prompt import REQUEST_FILE, build_prompt
from gjc_sdk.afk.session import SessionRunner
from gjc_sdk.afk.verdict import exhaustion_pattern, judge
from gjc_sdk.afk.watchdog import Job, Limits, Run
from gjc_sdk.client import AsyncClient, TransportName
from gjc_sdk.errors import GjcError
from gjc_sdk.operate.consent import Approver, checked_approver
from gjc_sdk.operate.inputs import checked_text
from gjc_sdk.transport.program import Command, StrPath


class AsyncRunner:
    """Makes unattended attempts with Hermes, GJC or any command.

    The runner has all of your permissions and nobody approves its steps. The worktree is only its
    working directory, and that is no sandbox.

    Args:
        runner: `"hermes"`, `"gjc"`, or a program or argv that reads the prompt on stdin.
            Else `RED_AFK_RUNNER`, else Hermes.
        timeout: The seconds that a run may take.
        grace: The seconds that it may linger after its sentinel.
            Else `RED_AFK_WATCHDOG_GRACE_S`, else 30.
        silence: The seconds that it may show no sign of life. Hermes is exempt.
            Else `RED_AFK_STALL_KILL_THRESHOLD_S`, else 1800.
        exhausted: More signs of an exhausted quota, as regular expressions.
        hermes: Hermes's program, as a path or an argv prefix. Else `HERMES_BIN`, else `hermes`.
        hermes_args: More arguments for `hermes chat`, such as `["--max-turns", "200"]`.
        approver: For GJC, decides on `session.create`, `turn.prompt` and `session.close`.
            It is asked about all three before anything is created.
        gjc: For GJC, as for `AsyncClient`.
        agent_dir: For GJC, as for `AsyncClient`.
        transport: For GJC, as for `AsyncClient`.
    """

    def __init__(
        self,
        runner: Command | None = None,
        *,
        timeout: float = choice.DEFAULT_TIMEOUT,
        grace: float | None = None,
        silence: float | None = None,
        exhausted: Iterable[str] = (),
        hermes: Command | None = None,
        hermes_args: Sequence[str] = (),
        approver: Approver | None = None,
        gjc: Command | None = None,
        agent_dir: StrPath | None = None,
        transport: TransportName = "auto",
    ) -> None:
        self._name, argv = choice.choose(runner)
        self._limits = Limits(
            positive("timeout", timeout),
            choice.seconds("grace", grace, "RED_AFK_WATCHDOG_GRACE_S", choice.DEFAULT_GRACE),
            choice.seconds(
                "silence", silence, "RED_AFK_STALL_KILL_THRESHOLD_S", choice.DEFAULT_SILENCE
            ),
        )
        self._exhaustion = exhaustion_pattern(exhausted)
        checked_approver(approver)

        def connect(worktree: Path, approver: Approver) -> AsyncClient:
            return AsyncClient(
                worktree, gjc=gjc, agent_dir=agent_dir, transport=transport, approver=approver
            )

        self._runner: CommandRunner | SessionRunner
        if argv:
            self._runner = CommandRunner(argv)
        elif self._name == "gjc":
            self._runner = SessionRunner(connect, approver)
        else:
            self._runner = hermes_runner(
                choice.words("hermes", hermes or os.environ.get("HERMES_BIN") or "hermes"),
                choice.words("hermes_args", hermes_args) if hermes_args else (),
            )

    def __repr__(self) -> str:
        return f"AsyncRunner({self._name!r})"

    async def aclose(self) -> None:
        """Do nothing more: each attempt ends what it started."""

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
        place = linked_worktree(worktree)
        handoff = Handoff(place.root)
        log_path = Path(log or handoff.path.with_name("afk.log")).expanduser().resolve()
        taken = GjcError(
            "worktree_in_use", f"Another attempt is running in {place.root}. Let it finish."
        )
        with exclusively(place.root, taken), closing(Log(log_path)) as output:
            has_request = _leave_request(request, handoff.path.with_name(REQUEST_FILE))
            tree, main = await Worktree.look(place.root), MainCheckout(place, log_path)
            prompt = build_prompt(await tree.latest_commits(), has_request=has_request)
            await main.remember()
            started_at, start = now(), time.monotonic()
            run = await self._runner.run(Job(place.root, prompt, self._limits, output))
            duration = round(time.monotonic() - start, 3)
            status, notes = self._verdict(run), handoff.notes()
            attempt = Attempt(
                status=status,
                next_step=NEXT_STEPS[status],
                notes="\n\n".join(filter(None, (notes.text, *run.questions))),
                runner=self._name,
                run_mode=choice.RUN_MODE,
                worktree=str(place.root),
                ending=run.ending,
                exit_code=run.exit_code,
                session_id=run.session_id,
                stopped=run.stopped,
                started_at=started_at,
                duration=duration,
                changes=await tree.changes(),
                main_checkout_changed=await main.changed(),
                tail=run.message.scrubbed,
                log=str(log_path),
                warnings=(),
                envelope="",
            )
        warnings = (*self._warnings(attempt, tree), *run.warnings, notes.warning, output.warning)
        attempt = attrs.evolve(attempt, warnings=tuple(filter(None, warnings)))
        envelope = write_envelope(attempt, handoff.worker, handoff.number)
        return attrs.evolve(attempt, envelope=envelope)

    def _verdict(self, run: Run) -> Verdict:
        if run.questions and not run.message.claim:
            return Verdict.BLOCKED
        return judge(run.message, None if run.exit_code == 0 else run.complaints, self._exhaustion)

    def _warnings(self, attempt: Attempt, tree: Worktree) -> Iterator[str]:
        if attempt.main_checkout_changed.get():
            yield "The main checkout changed during the attempt. The runner may have done that."
        timeout, grace, silence = self._limits
        if cause := {
            Ending.LINGERED: f"lingered for {grace:g} s after its sentinel",
            Ending.SILENT: f"was silent for {silence:g} s",
            Ending.DEADLINE: f"passed its deadline of {timeout:g} s",
        }.get(attempt.ending):
            yield f"The runner {cause}, so the watchdog ended it."
        if attempt.exit_code:
            yield f"The runner exited with {attempt.exit_code}."
        if changes := attempt.changes.get():
            if attempt.status is Verdict.DONE and not changes.commits:
                yield "The runner says that it is done, but it made no commit."
            if changes.uncommitted:
                yield f"The worktree has {counted(changes.uncommitted, 'uncommitted file')}."
            if changes.branch != tree.before.branch:
                yield f"The worktree is no longer on {tree.before.branch or 'a detached HEAD'}."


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
