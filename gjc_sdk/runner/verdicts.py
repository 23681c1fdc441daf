"""The verdict on each attempt at a task, what follows from it, and whether it still holds."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.time import now
from gjc_sdk.core import Field, Judgement, Reason, Status, StrPath
from gjc_sdk.errors import GjcError
from gjc_sdk.git.commits import commit_of
from gjc_sdk.runner.check import Examination
from gjc_sdk.runner.logbook import Logbook
from gjc_sdk.runner.output import OutputShape
from gjc_sdk.runner.phases import Event
from gjc_sdk.runner.plan import DEFAULT_ATTEMPTS, Plan
from gjc_sdk.runner.results import CHECK, Check, RunResult
from gjc_sdk.runner.sequels import CONFIRMING, Sequel, after_check, after_invalid_output, set_aside
from gjc_sdk.runner.way import Terms

_OUT_OF_TIME = Judgement(Status.TIMED_OUT, "timeout", "The time ran out during the check.")


@attrs.frozen
class Examiner:
    """Takes a task whose agent has replied on to its end, or to its next attempt.

    Attributes:
        source: The root of the user's checkout.
    """

    log: Logbook[RunResult[Any]]
    plan: Plan
    terms: Terms
    output: OutputShape | None
    source: Path

    @property
    def is_needed(self) -> bool:
        return self.plan.check is not None or self.output is not None

    async def examine(self, close_session: Callable[[], Awaitable[object]]) -> None:
        log = self.log
        if (cause := self._read_output()) is not None:
            message = f"The reply does not fit the output that was asked for: {cause}."
            ending = Judgement(Status.FAILED, "invalid_output", message)
            return self._fail(ending, after_invalid_output(ending))
        if self._may_be_a_quotation():
            log.note(data=None)
            return set_aside(log, CONFIRMING)
        if self.plan.check is not None:
            # So the agent can neither write during the check, nor spend with nobody watching.
            await close_session()
            try:
                check = await self._check()
            except GjcError as error:
                log.note(verified=Field.unavailable(CHECK, now(), error.code))
                message = f"Its work could not be checked. {error.message}"
                return self._end(Judgement(Status.CHECK_FAILED, error.code, message))
            if isinstance(check, Judgement):
                log.note(stopped=Field.inferred(True, CHECK, now(), Reason.DERIVED))
                return self._end(check)
            verified = Field.confirmed(check.passed, CHECK, check.ended_at)
            log.note(checks=(*log.result.checks, check), verified=verified)
            if not check.passed:
                sequel = after_check(
                    check, self.plan.check, log.result.branch, log.bookmark.left_by_check
                )
                return self._fail(
                    Judgement(Status.CHECK_FAILED, check.reason, check.message), sequel
                )
        turn = log.result.outcome
        assert turn is not None, "only a reply is examined"
        return self._end(Judgement(Status.SUCCEEDED, turn.reason, turn.message))

    def _last_said(self) -> str:
        turn = self.log.result.outcome
        assert turn is not None, "only a reply is examined"
        text = turn.text or ""
        return next((said for said in reversed(turn.replies) if text.endswith(said)), text)

    def _read_output(self) -> ValueError | None:
        if (output := self.output) is not None:
            self.log.note(data=None)
            try:
                output.build(data := output.read(self._last_said()))
            except ValueError as cause:
                return cause
            self.log.note(data=data)
        return None

    def _may_be_a_quotation(self) -> bool:
        """Only the agent knows what its words before a value mean, so it is asked, once."""
        if self.output is None or self.log.bookmark.next_prompt == CONFIRMING.prompt:
            return False
        return not self.output.stands_alone(self._last_said())

    async def _check(self) -> Check | Judgement:
        """Give the verdict, or the limit that was reached before there was one."""
        log, result = self.log, self.log.result
        examination = Examination(
            plan=self.plan,
            directory=Path(str(result.cwd)),
            source=self.source,
            base=result.base,
            branch=result.branch,
            ready_at=log.bookmark.ready_at or result.started_at,
            bookmark=log.bookmark,
            deadline=self.terms.deadline,
        )
        try:
            ruling = await self.terms.until_limit(examination.ruling())
        finally:
            log.mark(left_by_check=tuple(sorted({*log.bookmark.left_by_check, *examination.left})))
        if isinstance(ruling, Judgement):
            return ruling
        ran = ruling.ran
        if ran is not None and ran.status is None and self.terms.deadline.expired:
            return _OUT_OF_TIME
        return Check(
            attempt=result.attempts,
            commit=examination.commit,
            passed=ruling.reason is None,
            reason=ruling.reason,
            message=ruling.message,
            exit_status=None if ran is None else ran.status,
            output="" if ran is None else ran.output,
            ended_at=now(),
        )

    def _fail(self, ending: Judgement, sequel: Sequel) -> None:
        log = self.log
        log.mark(failures=log.bookmark.failures + 1)
        if log.bookmark.failures < (self.plan.attempts or DEFAULT_ATTEMPTS):
            set_aside(log, sequel)
        else:
            self._end(ending)

    def _end(self, ending: Judgement) -> None:
        self.log.move(Event.OVER, **ending._asdict())


def verified_now(result: RunResult[Any], repo: StrPath) -> Field[bool]:
    """Give a result's `verified`, which is stale unless its branch is still at that commit."""
    if not result.verified.has_value:
        return result.verified
    if result.branch is None:
        tip = commit_of(str(result.cwd), "HEAD")
    else:
        tip = commit_of(repo, f"refs/heads/{result.branch}")
    is_there = tip == result.checks[-1].commit
    return result.verified if is_there else result.verified.as_stale(Reason.BRANCH_MOVED)
