"""The repositories that a server may read, and nothing of any other."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import attrs

from gjc_sdk._base.text import excerpt
from gjc_sdk.client import AsyncClient, TransportName
from gjc_sdk.discover.repository import locate, repository
from gjc_sdk.discover.selection import candidates
from gjc_sdk.errors import GjcError, SelectionError, UsageError
from gjc_sdk.transport.program import CommandLine, Program, StrPath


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
    """A client for each root. None has an approver, so none can write."""

    def __init__(self, paths: Iterable[StrPath], reach: GjcOptions, timeout: float) -> None:
        self._reach = reach
        self._timeout = timeout
        self._clients: dict[Path, AsyncClient] = {}
        self.paths = list(dict.fromkeys(Path(path).expanduser().resolve() for path in paths))
        # A checkout that was deleted must not take the others down with it.
        for path in [path for path in self.paths if path.exists()] or self.paths:
            checked_root(path)

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def client(self, root: Path) -> AsyncClient:
        checked_root(root)
        if root not in self._clients:
            reach = attrs.asdict(self._reach)
            self._clients[root] = AsyncClient(root, timeout=self._timeout, **reach)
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
        raise UsageError(
            "outside_roots",
            f"'{excerpt(repo)}' is not one of the repositories that this server may read: "
            f"{', '.join(map(str, self.paths))}.",
        )

    async def choose(self, repo: str | None, session: str | None) -> AsyncClient:
        """Return the client of the root that has this session, or the only live one."""
        roots = self.named(repo)
        if len(roots) == 1:
            return self.client(roots[0])
        owners: dict[str, AsyncClient] = {}
        for client in [self.client(root) for root in roots if root.exists()]:
            listing = await client.sessions()
            if session is None:
                owners |= dict.fromkeys(candidates(listing), client)
            elif any(row.id == session for row in listing):
                return client
            if not listing.complete:
                raise SelectionError("listing_incomplete", "GJC's list is too long. Name the repo.")
        if session is not None:
            raise _not_here()
        if not owners:
            raise SelectionError("no_live_session", "No repository here has a live session.")
        if len(clients := set(owners.values())) > 1:
            message = f"{len(owners)} sessions are live. Ask the user which one is meant."
            raise SelectionError("several_candidates", message, candidates=tuple(owners))
        return clients.pop()


def discreet(error: GjcError) -> GjcError:
    """Answer for another repository's session as for one that does not exist."""
    return _not_here() if error.code in ("other_repository", "no_such_session") else error


def _not_here() -> SelectionError:
    return SelectionError(
        "no_such_session",
        "The repository has no such session. Ids must match in full: take one from sessions.",
    )
