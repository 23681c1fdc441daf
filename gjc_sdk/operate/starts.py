"""Telling the start of a session in a worktree from its repeat under the same key."""

from __future__ import annotations

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from gjc_sdk._base.files import writing_to
from gjc_sdk._base.writes import writes_sent
from gjc_sdk.discover.repository import Place
from gjc_sdk.operate.writer import before_sending


@asynccontextmanager
async def checked_once(
    repo: Place | None, worktree: str | None, key: str, check: Callable[[], Awaitable[None]]
) -> AsyncIterator[None]:
    """Check a worktree, around the write that starts a session there, unless that is a repeat.

    A repeat starts nothing, and would be refused for its own agent's work. So an empty file marks
    each start that may have gone out.
    """
    if repo is None or not repo.in_git or worktree is None:
        yield
        return
    digest = hashlib.sha256(ascii((worktree, str(key))).encode()).hexdigest()[:32]
    mark = repo.common_dir / "gjc-sdk" / "starts" / digest
    if is_first := not mark.exists():
        with before_sending(key):
            await check()
            with writing_to(mark):
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
    with writes_sent() as writes:
        try:
            yield
        finally:
            if is_first and not writes:
                mark.unlink(missing_ok=True)
