"""Sessions that were started in a terminal, on a GJC whose broker does not list them.

That GJC can name the sessions of one directory, live or dead, so we ask in each checkout of the
repository, and then ask each session whether it is there.
"""

from __future__ import annotations

from pathlib import Path

import attrs

from gjc_sdk._base.time import Deadline, bounded_map
from gjc_sdk.discover.repository import Place, checkouts
from gjc_sdk.discover.rows import Session, Sessions
from gjc_sdk.errors import GjcError
from gjc_sdk.transport.router import Router

# Each directory costs a process, unless one is looked through for an exact id.
_MAX_DIRECTORIES = 6
_AT_ONCE = 4
_ANSWER_SECONDS = 8.0
_GONE = ("not_found", "reconnect_exhausted")


async def added_to(
    listing: Sessions, router: Router, repo: Place, wanted: str | None, deadline: Deadline
) -> Sessions:
    """Return the broker's listing with this repository's terminal sessions, or the wanted one."""
    listed, problems = {session.id for session in listing}, []

    async def unlisted(directory: Path) -> list[Session]:
        try:
            ids = await router.resident.ids_in(directory, deadline.share(0.5))
        except GjcError as error:
            problems.append(f"Could not look for terminal sessions in {directory} ({error.code}).")
            return []
        ids = [id for id in ids if id not in listed and wanted in (None, id)]
        return [Session(id=id, cwd=str(directory), in_terminal=True) for id in ids]

    async def checked(session: Session) -> Session:
        return attrs.evolve(session, live=await answers(router, session, deadline.share(0.5)))

    # A worktree in which the broker started a session was made for that session.
    taken = {Path(session.cwd) for session in listing} - {repo.path, repo.root}
    directories = [d for d in checkouts(repo) if d not in taken and (d / ".gjc").is_dir()]
    directories = list(dict.fromkeys([repo.path, *directories]))
    warnings = []
    if wanted is None and len(directories) > _MAX_DIRECTORIES:
        warnings.append(
            f"Terminal sessions were looked for in only {_MAX_DIRECTORIES} of this repository's "
            "checkouts. An exact id is looked for in all."
        )
        del directories[_MAX_DIRECTORIES:]
    found = [s for group in await bounded_map(unlisted, directories, _AT_ONCE) for s in group]
    return attrs.evolve(
        listing,
        sessions=(*listing.sessions, *await bounded_map(checked, found, _AT_ONCE)),
        warnings=(*listing.warnings, *problems, *warnings),
        complete=listing.complete and not problems,
    )


async def answers(router: Router, session: Session, deadline: Deadline) -> bool | None:
    """Say whether a session answers, or `None` if it neither does nor is seen to be gone."""
    await router.before_contact(session.cwd, deadline)
    try:
        await router.resident.query(session, "session.metadata", deadline.within(_ANSWER_SECONDS))
    except GjcError as error:
        return False if error.code in _GONE else None
    return True
