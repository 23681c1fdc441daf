"""One call for a plain prompt's task: its file is locked and read, and the runner takes it on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.files import writing_to
from gjc_sdk._base.time import now
from gjc_sdk.core import Place, Writer, reference
from gjc_sdk.errors import SetupError
from gjc_sdk.runner.logbook import Bookmark, Logbook, Saved, file_of, holds_another_task
from gjc_sdk.runner.prompting import Prompting
from gjc_sdk.runner.ready import SETUP_FAILED
from gjc_sdk.runner.request import Request, check_request
from gjc_sdk.runner.results import RunResult
from gjc_sdk.runner.runner import TaskRunner
from gjc_sdk.runner.verdicts import verified_now
from gjc_sdk.runner.way import Terms
from gjc_sdk.storage.saved import locked
from gjc_sdk.storage.task_folders import need_repository


async def run(writer: Writer, request: Request, terms: Terms, path: Path | None) -> RunResult[Any]:
    """Start a task, or go on from what is saved of it."""
    check_request(writer, request, terms)
    with nullcontext() if path is None else lock_on(path):
        log = _load(path, request, writer.reader.repo)
        async with aclosing(Prompting(writer, request, terms, log)) as way, way.tools.lent():
            try:
                await TaskRunner(log, way, terms).perform()
            except SetupError as error:
                if error.code != SETUP_FAILED:
                    raise
                log.save(setup_output=error.stderr_tail)
    result = attrs.evolve(log.result, verified=verified_now(log.result, writer.reader.repo.root))
    if request.output is None or not result.ok:
        return result
    return attrs.evolve(result, output=request.output.build(result.data))


async def halt(writer: Writer, request: Request, terms: Terms, path: Path) -> None:
    """Stop the agent of a task that no call is following, as an interrupt would have."""
    with lock_on(path):
        log = _load(path, request, writer.reader.repo)
        async with aclosing(Prompting(writer, request, terms, log)) as way:
            runner = TaskRunner(log, way, terms)
            await runner.take_back()
            await runner.halt()
        if way.host.failure is not None and not log.result.closed:
            raise way.host.failure


def lock_on(path: Path) -> AbstractContextManager[None]:
    return locked(Path(f"{path.resolve()}.lock"), str(path))


def _load(path: Path | None, request: Request, repo: Place) -> Logbook[RunResult[Any]]:
    @contextmanager
    def guard(target: Path) -> Iterator[None]:
        if target.is_relative_to(repo.common_dir):
            need_repository(repo.common_dir)
        with writing_to(target):
            yield

    digest = request.digest(repo.path)
    file = None if path is None else attrs.evolve(file_of(RunResult, path), guard=guard)
    saved = None if file is None else file.load(may_be_empty=True)
    if file is not None and saved is not None and not saved.bookmark.is_blank:
        if saved.bookmark.digest not in (None, digest, request.digest(request.origin or repo.path)):
            raise holds_another_task(file.path)
        return Logbook(saved, file)
    result: RunResult[Any] = RunResult(op_ref=str(reference(None)), started_at=now())
    # A start that failed may have made the branch, which is then the task's own.
    last = saved.bookmark if saved else Bookmark()
    bookmark = Bookmark(digest=digest, new_branch=last.new_branch, start=last.start)
    return Logbook(Saved(result, bookmark), file)
