"""The repositories that a server may reach, and nothing of any other."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from gjc_sdk._base.paths import user_path
from gjc_sdk._base.text import excerpt
from gjc_sdk.client import AsyncClient
from gjc_sdk.core import (
    NO_BROKER,
    CommandLine,
    Program,
    StrPath,
    TransportName,
    candidates,
    incomplete,
    locate,
    names,
    repository,
)
from gjc_sdk.errors import GjcError, SelectionError, UsageError
from gjc_sdk.overview import Overview
from gjc_sdk.tasks.orders import queued_repositories


def checked_root(path: StrPath) -> Path:
    """Refuse a subdirectory, since naming it would open its whole repository."""
    place = repository(path)
    if place.path != place.root:
        raise UsageError(
            "invalid_repo",
            f"{place.path} lies inside the repository {place.root}, all of whose sessions "
            "could then be read. If that is meant, name the repository's root.",
        )
    return place.root


@attrs.frozen(kw_only=True)
class GjcOptions:
    """How to get to GJC."""

    gjc: str | None = None
    agent_dir: str | None = None
    transport: TransportName = "auto"

    def command_line(self, repo: StrPath) -> CommandLine:
        return CommandLine(
            Program(self.gjc, cwd=Path(repo), agent_dir=self.agent_dir), self.transport
        )


class Roots:
    """A client for each root, made with `settings`. Without an approver, none can write."""

    def __init__(
        self,
        paths: Iterable[StrPath],
        options: GjcOptions,
        *,
        everywhere: bool = False,
        **settings: Any,
    ) -> None:
        self._settings = attrs.asdict(options) | settings
        self.machine = AsyncClient(Path.home(), **self._settings) if everywhere else None
        self._clients: dict[Path, AsyncClient] = {}
        self.paths = list(dict.fromkeys(user_path(path).resolve() for path in paths))
        # A checkout that was deleted must not take the others down with it.
        for path in [path for path in self.paths if path.exists()] or self.paths:
            checked_root(path)

    async def aclose(self) -> None:
        for client in filter(None, (self.machine, *self._clients.values())):
            await client.aclose()

    async def widen(self) -> None:
        """If the whole machine is in reach, take in each repository with a session or a queue."""
        if self.machine is None:
            return
        # A task can keep a question when no session is left.
        directories = sorted(queued_repositories())
        try:
            directories += [r.cwd for r in await self.machine.sessions("all") if not r.deleted]
        except GjcError as error:
            if error.code != NO_BROKER:
                raise
        places = filter(None, map(locate, directories))
        self.paths = list(dict.fromkeys([*self.paths, *(place.main_checkout for place in places)]))

    def client(self, root: Path) -> AsyncClient:
        checked_root(root)
        if root not in self._clients:
            self._clients[root] = AsyncClient(root, **self._settings)
        return self._clients[root]

    def holding(self, directory: str) -> Path | None:
        """Return the root whose repository holds this directory."""
        place = locate(directory) if Path(directory).is_absolute() else None
        for root in self.paths:
            if place and (ours := locate(root)) and ours.common_dir == place.common_dir:
                return root
        return None

    def named(self, repo: str | None) -> list[Path]:
        """Return the root that a model means by a path or a unique name; with none, all."""
        if repo is None:
            return self.paths
        matches = [root for root in self.paths if repo in (str(root), root.name)]
        if len(matches) == 1:
            return matches
        if root := self.holding(repo):
            return [root]
        # A repository's first task comes before any session of it.
        place = locate(user_path(repo)) if self.machine and repo.startswith(("/", "~/")) else None
        if place and (place.root / ".git").exists():
            return [place.main_checkout]
        raise UsageError(
            "outside_roots",
            f"'{excerpt(repo)}' is not one of the repositories that this server may reach: "
            f"{', '.join(map(str, self.paths))}.",
        )

    def only(self, repo: str | None) -> AsyncClient:
        """Return the client of a root that no session points to."""
        roots = self.named(repo)
        if len(roots) != 1:
            choices = ", ".join(map(str, roots))
            raise UsageError("invalid_argument", f"Set repo to one of these: {choices}.")
        return self.client(roots[0])

    async def overview(self, repo: str | None) -> Overview:
        if self.machine is not None and repo is None:
            return await self.machine.overview("all")
        roots = self.named(repo)
        first, *others = [root for root in roots if root.exists()] or roots
        return await self.client(first).overview(repos=map(checked_root, others))

    async def resolve(self, repo: str | None, session: str) -> tuple[AsyncClient, str]:
        """Return the client of the root that has this session, and the session's whole id."""
        client, named = await self.choose(repo, session)
        if named is None or names.is_name(named):
            named = (await client.select(named, stopped=True)).id
        return client, named

    async def choose(self, repo: str | None, session: str | None) -> tuple[AsyncClient, str | None]:
        """Return the client of the root that has this session, and what to call it there."""
        roots = self.named(repo)
        if len(roots) == 1:
            return self.client(roots[0]), session
        if session is not None and names.is_name(session):
            return await self._by_name(roots, session)
        owners: dict[str, AsyncClient] = {}
        for client in [self.client(root) for root in roots if root.exists()]:
            listing = await client.sessions()
            if session is None:
                owners |= dict.fromkeys(candidates(listing), client)
            elif any(row.id == session for row in listing):
                return client, session
            if not listing.complete:
                raise SelectionError("listing_incomplete", "GJC's list is too long. Name the repo.")
        if session is not None:
            raise _not_here()
        if not owners:
            raise SelectionError("no_live_session", "No repository here has a live session.")
        if len(clients := set(owners.values())) > 1:
            message = f"{len(owners)} sessions are live. Ask the user which one is meant."
            raise SelectionError("several_candidates", message, candidates=tuple(owners))
        return clients.pop(), None

    async def _by_name(self, roots: list[Path], name: str) -> tuple[AsyncClient, str]:
        """A name must fit one session of all the roots, and not just one of some root."""
        owners: dict[str, AsyncClient] = {}
        for client in [self.client(root) for root in roots if root.exists()]:
            listing = await client.sessions()
            if not listing.complete or listing.unreadable:
                raise incomplete(candidates(listing))
            owners |= {row.id: client for row in listing if not row.deleted}
        live = await self.overview(None)
        titles = {row.session_id: row.fields["title"] for row in live if row.session_id in owners}
        found = names.resolve(name, owners, titles)
        return owners[found], found


def discreet(error: GjcError) -> GjcError:
    """Answer for another repository's session as for one that does not exist."""
    return _not_here() if error.code in ("other_repository", "no_such_session") else error


def _not_here() -> SelectionError:
    return SelectionError(
        "no_such_session",
        "No session here is known to have this id or @name. Take one from overview.",
    )
