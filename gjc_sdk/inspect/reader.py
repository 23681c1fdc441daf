"""A snapshot's reads: select, query, and check that one host served them all."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from gjc_sdk._base.time import Deadline, bounded_map, now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.rules import carry_over, lower_bound
from gjc_sdk.discover.directory import Directory, SessionRef, id_of
from gjc_sdk.discover.names import is_name
from gjc_sdk.discover.repository import Place, locate
from gjc_sdk.discover.rows import Session, host_of, is_brokers, narrow, raw_row, rows_by_id
from gjc_sdk.discover.selection import candidates, incomplete, select_among
from gjc_sdk.errors import GjcError, SelectionError, SetupError, UsageError
from gjc_sdk.inspect import history, recipe
from gjc_sdk.inspect.asks import screens_of
from gjc_sdk.inspect.jobs import has_saved_subagent, jobs_from, starts_of_subagents
from gjc_sdk.inspect.labelling import (
    SYSTEM_PROMPT,
    Fields,
    Reading,
    fields_in,
    is_missing,
    label_failure,
    label_page,
    label_terminal,
    with_derived,
)
from gjc_sdk.inspect.paging import Page, Pager
from gjc_sdk.inspect.snapshot import Snapshot, Snapshots
from gjc_sdk.inspect.transcript import LIST, TAIL, Entry, Transcript, read_transcript
from gjc_sdk.transport.router import NOT_ANSWERING

T = TypeVar("T")

# The part of a deadline that reads may use. The rest is kept for the closing check.
READING_SHARE = 0.75
_SHARED_FACTOR = 4

_UNLISTED = (
    "This session was started in a terminal, and this GJC's broker does not list it. A restart "
    "during the snapshot would go unnoticed."
)


class SnapshotOptions(NamedTuple):
    """What a caller wants of a snapshot."""

    previous: Snapshot | None = None
    max_age: float | None = None
    system_prompt: bool = False
    activity: bool = False


class Reader(Directory):
    """Reads the sessions of one repository."""

    async def snapshot(
        self,
        session: SessionRef,
        deadline: Deadline,
        options: SnapshotOptions = SnapshotOptions(),  # noqa: B008 - immutable
    ) -> Snapshot:
        session_id = id_of(session)
        if options.previous is not None:
            if is_name(session_id):
                session_id = (await self.select(session_id, deadline)).id
            if session_id not in (None, options.previous.session_id):
                raise UsageError(
                    "invalid_argument", "previous must be a snapshot of the same session."
                )
            session_id = options.previous.session_id
        started_at = now()
        row = await self.select(session_id, deadline)
        return await self.snapshot_of(row, started_at, deadline, options)

    async def snapshot_of(
        self, row: Session, listed_at: datetime, deadline: Deadline, options: SnapshotOptions
    ) -> Snapshot:
        """Snapshot a row that has passed selection."""
        readings = await self.gather(
            row, recipe.QUERIES, deadline.share(READING_SHARE), options.activity
        )
        return self.compose(
            row, listed_at, readings, await self.closing_check(row, deadline), options
        )

    async def snapshots(self, timeout: float, options: SnapshotOptions, *also: Place) -> Snapshots:
        """Snapshot every live session. The listing, each session and the check get `timeout`."""
        started_at = now()
        listing = narrow(await self.everything(Deadline(timeout), *also), self.repo, "repo", *also)
        claims = rows_by_id(listing)
        wanted = [claims[session_id] for session_id in candidates(listing)]
        if not wanted and (listing.unreadable or not listing.complete):
            raise incomplete(())  # An empty result would say that nothing runs.
        snapshots, errors = await self.snapshots_of(wanted, started_at, timeout, options)
        return Snapshots(
            repo=listing.repo, snapshots=snapshots, errors=errors, warnings=listing.warnings
        )

    async def snapshots_of(
        self,
        claims: Sequence[list[Session]],
        listed_at: datetime,
        timeout: float,
        options: SnapshotOptions,
    ) -> tuple[tuple[Snapshot, ...], dict[str, GjcError]]:
        """Snapshot listed sessions, each given by the rows that claim its id."""
        rows: list[Session] = []
        errors: dict[str, GjcError] = {}
        for matches in claims:
            try:
                rows.append(select_among(matches, locate(matches[0].cwd) or self.repo))
            except SelectionError as error:
                errors[matches[0].id] = error
        # One adapter can wait for many sessions at no cost, so a few that hang hold up no others.
        is_shared = self.router.way is self.router.resident and self.concurrency > 1
        each = self.concurrency if is_shared else max(1, self.concurrency // max(1, len(rows)))
        if is_shared and len({row.cwd for row in rows}) > self.concurrency:
            is_shared = (await self.router.program.dialect(Deadline(timeout))).reaches_every_session
        at_once = self.concurrency * (_SHARED_FACTOR if is_shared else 1)
        readings = await bounded_map(
            lambda row: self.gather(row, recipe.QUERIES, Deadline(timeout), options.activity, each),
            rows,
            at_once,
        )
        reasons = await self.closing_checks(rows, timeout)
        return tuple(
            self.compose(row, listed_at, read, stale, options)
            for row, read, stale in zip(rows, readings, reasons, strict=True)
        ), errors

    async def readings(
        self,
        row: Session,
        queries: Sequence[str],
        deadline: Deadline,
        concurrency: int | None = None,
    ) -> dict[str, Reading]:
        """Run queries of the recipe, without the closing check. None of them raises."""
        at_once = concurrency or self.concurrency
        program, unstarted = self.router.program, len(queries)
        silence: list[GjcError] = []

        async def read(query: str) -> Reading:
            nonlocal unstarted
            # Each gets its share of the time, so that one that hangs cannot starve the rest.
            own = deadline.share(1 / math.ceil(unstarted / at_once))
            unstarted -= 1
            try:
                if silence:  # Waiting for each query in turn would tell no more.
                    raise silence[0]
                async with Pager(self.router, row, own) as pager:
                    page = await pager.read(query)
            except GjcError as error:
                if error.code == NOT_ANSWERING:
                    silence.append(error)
                if is_missing(error):
                    await program.dialect(own)
                return label_failure(query, error, now(), dialect=program.dialect_so_far)
            return label_page(query, page, redacted=self.router.way.redacts)

        readings = dict(zip(queries, await bounded_map(read, queries, at_once), strict=True))
        if recipe.GATES in readings and not is_brokers(row):
            await self._look_at_screen(row, readings, deadline)
        if recipe.JOBS in readings and recipe.CONTEXT in readings:
            await self._infer_jobs(row, readings, deadline)
        return readings

    async def _infer_jobs(
        self, row: Session, readings: dict[str, Reading], deadline: Deadline
    ) -> None:
        """A terminal's host lists no jobs, and without them it could never be seen at rest."""
        jobs, context = readings[recipe.JOBS].fields, readings[recipe.CONTEXT].fields
        is_unlisted = jobs["jobs.running"].reason == Reason.RESOURCE_GONE
        if is_unlisted and context["context.streaming"].get() is False:
            async with Pager(self.router, row, deadline) as pager:
                jobs.update(jobs_from(await history.read_history(pager)))

    async def _look_at_screen(
        self, row: Session, readings: dict[str, Reading], deadline: Deadline
    ) -> None:
        fields = fields_in(readings)
        is_still = "context.streaming" in fields and fields["context.streaming"].get() is False
        if fields["gates.pending"].get() == () and not is_still:
            async with Pager(self.router, row, deadline) as pager:
                screens = screens_of(self.router.program)
                pending = await screens.pending(pager, (row.id, host_of(row)), fields)
            readings[recipe.GATES].fields["gates.pending"] = pending

    async def gather(
        self,
        row: Session,
        queries: Sequence[str],
        deadline: Deadline,
        activity: bool,
        concurrency: int | None = None,
    ) -> dict[str, Reading]:
        """Run the queries, which include the context's, and then read the activity if wanted."""
        readings = await self.readings(
            row, queries, deadline.share(0.5 if activity else 1), concurrency
        )
        names = [name for name in recipe.table() if name.startswith("activity.")]
        errors = [reading.error for reading in readings.values() if reading.error]
        if not activity:
            await self._bound_cost(row, readings, deadline)
            fields = dict.fromkeys(
                names, Field.unknown(recipe.HISTORY, now(), Reason.NOT_REQUESTED)
            )
        elif len(errors) == len(readings):  # Asking a silent host for more would only take time.
            fields = dict.fromkeys(names, Field.unavailable(recipe.HISTORY, now(), errors[0].code))
        else:
            streaming = readings[recipe.CONTEXT].fields["context.streaming"]
            async with Pager(self.router, row, deadline) as pager:
                fields = await history.read_activity(pager, streaming)
                try:
                    fields["activity.jobs"] = await history.read_jobs(pager)
                except GjcError as error:
                    fields["activity.jobs"] = Field.unavailable(history.JOBS, now(), error.code)
        return {**readings, recipe.HISTORY: Reading(fields, {})}

    async def _bound_cost(
        self, row: Session, readings: dict[str, Reading], deadline: Deadline
    ) -> None:
        """GJC soon forgets a job, and a terminal's host lists none. The cost still lacks it."""
        fields = fields_in(readings)
        if "stats.cost" not in fields or "jobs.running" not in fields:
            return
        had_one = has_saved_subagent(self.router.program.agent_dir, row.id)
        if not had_one and fields["jobs.running"].reason in (Reason.RESOURCE_GONE, Reason.PARTIAL):
            async with Pager(self.router, row, deadline) as pager:
                entries = (await history.read_history(pager)).get()
            had_one = entries is None or bool(starts_of_subagents(entries))
        if had_one:
            readings[recipe.STATS].fields["stats.cost"] = lower_bound(fields["stats.cost"])

    async def fields(self, row: Session, query: str, deadline: Deadline) -> Fields:
        """Run one query of the recipe, without the closing check."""
        return (await self.readings(row, [query], deadline))[query].fields

    async def field(
        self,
        row: Session,
        source: str,
        read: Callable[[Pager], Awaitable[Field[T]]],
        deadline: Deadline,
    ) -> Field[T]:
        """Make one read into a field: `unavailable` if it fails, `stale` if the host changed."""
        try:
            async with Pager(self.router, row, deadline.share(READING_SHARE)) as pager:
                field = await read(pager)
        except GjcError as error:
            return Field.unavailable(source, now(), error.code)
        stale = await self.closing_check(row, deadline) if field.has_value and row.live else None
        return field.as_stale(stale) if stale else field

    async def field_of(
        self,
        session: SessionRef,
        source: str,
        read: Callable[[Pager], Awaitable[Field[T]]],
        deadline: Deadline,
    ) -> Field[T]:
        """Select a session, then do as `field` does."""
        return await self.field(await self.select(session, deadline), source, read, deadline)

    async def transcript_of(
        self, row: Session, after: str | None, deadline: Deadline
    ) -> Transcript:
        """Read the transcript of a row that has passed selection, live or stopped."""
        if not row.live and not (await self.router.program.dialect(deadline)).has_cli:
            message = "This GJC cannot read a stopped session. Resume the session to read it."
            raise SetupError("unsupported", message)
        position, gap = after, False

        async def read(pager: Pager) -> Field[tuple[Entry, ...]]:
            nonlocal position, gap
            found = await read_transcript(pager, after, is_live=bool(row.live))
            position, gap = found.position, found.gap
            return found.entries

        entries = await self.field(row, LIST if row.live else TAIL, read, deadline)
        return Transcript(session_id=row.id, entries=entries, position=position, gap=gap)

    def compose(
        self,
        row: Session,
        listed_at: datetime,
        readings: dict[str, Reading],
        stale: Reason | None,
        options: SnapshotOptions,
    ) -> Snapshot:
        """Make a snapshot of what was read. `stale` is the verdict of the closing check."""
        from_row = label_page(recipe.ROW, Page([raw_row(row)], True, listed_at), redacted=False)
        from_row.extra.pop("sessionId", None)
        warnings = sorted(self.router.program.notes)
        if row.in_terminal:
            from_row = label_terminal(row.cwd, listed_at)
            warnings.append(_UNLISTED)
        readings = {recipe.ROW: from_row, **readings}
        fields = fields_in(readings)
        if fields["metadata.session_id"].get(row.id) != row.id:
            stale = Reason.HOST_CHANGED
        if stale:
            fields = {name: field.as_stale(stale) for name, field in fields.items()}
        if options.previous is not None:
            earlier = options.previous.fields
            fields = {name: carry_over(field, earlier[name]) for name, field in fields.items()}
        if not options.system_prompt and (prompt := fields[SYSTEM_PROMPT]).has_value:
            fields[SYSTEM_PROMPT] = Field.unknown(
                prompt.source, prompt.observed_at, Reason.NOT_REQUESTED
            )
        place = locate(row.cwd) or self.repo
        is_ours = place.common_dir == self.repo.common_dir
        return Snapshot(
            session_id=row.id,
            repo=str(self.repo.root if is_ours else place.main_checkout),
            started_at=listed_at,
            finished_at=now(),
            fields=with_derived(fields),
            errors={name: r.error.to_dict() for name, r in readings.items() if r.error},
            warnings=tuple(warnings),
            extra={name: r.extra for name, r in readings.items() if r.extra},
        ).aged(options.max_age)
