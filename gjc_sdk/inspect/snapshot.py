"""A session at roughly one moment."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, ClassVar, Self

import attrs

from gjc_sdk._base.json import JsonObject
from gjc_sdk._base.records import Document, Result, from_plain, to_plain
from gjc_sdk._base.time import now
from gjc_sdk.classify.field import Field, Reason
from gjc_sdk.classify.rules import State
from gjc_sdk.errors import GjcError
from gjc_sdk.inspect import recipe


@attrs.frozen(kw_only=True, repr=False)
class Snapshot(Result):
    """Labelled fields from the broker's row and seven queries.

    It is not atomic: each field has its own time, and the session runs on between them.

    Attributes:
        fields: Every field by its dotted name, such as `stats.cost`.
        errors: The `gjc-sdk.error` document of each query that failed, by the query's name.
        warnings: Harmless oddities, such as a launcher's banner.
        extra: By source, keys that this release does not know and values of an unexpected type.
    """

    schema: ClassVar[str] = "gjc-sdk.snapshot"
    atomic: ClassVar[bool] = False

    session_id: str
    repo: str
    started_at: datetime
    finished_at: datetime
    fields: Mapping[str, Field[Any]]
    errors: Mapping[str, Any] = attrs.field(factory=dict)
    warnings: tuple[str, ...] = ()
    extra: Mapping[str, Any] = attrs.field(factory=dict)

    @property
    def state(self) -> Field[State]:
        """What the session is doing."""
        return self.fields["state"]

    @property
    def session(self) -> recipe.SessionFields:
        """The fields from the broker's row."""
        return recipe.SessionFields(self.fields)

    @property
    def metadata(self) -> recipe.MetadataFields:
        """The fields from `session.metadata`."""
        return recipe.MetadataFields(self.fields)

    @property
    def context(self) -> recipe.ContextFields:
        """The fields from `context.get`."""
        return recipe.ContextFields(self.fields)

    @property
    def goal(self) -> recipe.GoalFields:
        """The fields from `goal.list/get`."""
        return recipe.GoalFields(self.fields)

    @property
    def todos(self) -> recipe.TodoFields:
        """The fields from `todo.list`."""
        return recipe.TodoFields(self.fields)

    @property
    def gates(self) -> recipe.GateFields:
        """The fields from `workflow.gates.list`."""
        return recipe.GateFields(self.fields)

    @property
    def stats(self) -> recipe.StatsFields:
        """The fields from `session.stats`."""
        return recipe.StatsFields(self.fields)

    @property
    def jobs(self) -> recipe.JobFields:
        """The fields from `runtime.jobs.list`."""
        return recipe.JobFields(self.fields)

    @property
    def activity(self) -> recipe.ActivityFields:
        """The running tool and the last turn, if they were asked for."""
        return recipe.ActivityFields(self.fields)

    @property
    def ok(self) -> bool:
        """Whether the session answered at least one query. The snapshot is true only then."""
        return any(query not in self.errors for query in recipe.QUERIES)

    def aged(self, max_age: float | None) -> Self:
        """Return this snapshot with every value older than `max_age` seconds made `stale`."""
        if max_age is None:
            return self
        moment = now()
        return attrs.evolve(
            self, fields={name: field.aged(max_age, moment) for name, field in self.fields.items()}
        )

    def __repr__(self) -> str:
        return f"Snapshot({self.session_id!r}, state={self.state!r}, {len(self.errors)} errors)"

    def _body(self) -> JsonObject:
        return {
            "session_id": self.session_id,
            "repo": self.repo,
            "atomic": self.atomic,
            "started_at": to_plain(self.started_at),
            "finished_at": to_plain(self.finished_at),
            "fields": {name: to_plain(field) for name, field in self.fields.items()},
            "errors": to_plain(self.errors),
            "warnings": list(self.warnings),
            "extra": to_plain(self.extra),
        }

    @classmethod
    def _from_body(cls, body: Mapping[str, Any]) -> Self:
        finished_at = from_plain(body["finished_at"], datetime)
        fields: dict[str, Field[Any]] = {
            # A field that a later release added is absent from what an earlier one stored.
            name: Field.unknown(row.source, finished_at, Reason.ABSENT)
            for name, row in recipe.table().items()
        }
        for name, plain in from_plain(body["fields"], JsonObject).items():
            kind: Any = recipe.table()[name].kind if name in recipe.table() else Any
            fields[name] = from_plain(plain, Field[kind])
        return cls(
            session_id=from_plain(body["session_id"], str),
            repo=from_plain(body["repo"], str),
            started_at=from_plain(body["started_at"], datetime),
            finished_at=finished_at,
            fields=fields,
            errors=from_plain(body.get("errors", {}), JsonObject),
            warnings=from_plain(body.get("warnings", []), tuple[str, ...]),
            extra=from_plain(body.get("extra", {}), JsonObject),
        )


def _causes(errors: Mapping[str, GjcError]) -> dict[str, tuple[str, str]]:
    return {id: (error.code, error.message) for id, error in errors.items()}


@attrs.frozen(kw_only=True)
class Snapshots(Document):
    """A snapshot or an error for each live session. Iterating gives the snapshots.

    Attributes:
        errors: Why a session was refused, by its id.
        warnings: What the listing noticed, unreadable rows included.
    """

    schema: ClassVar[str] = "gjc-sdk.snapshots"

    repo: str
    snapshots: tuple[Snapshot, ...]
    errors: Mapping[str, GjcError] = attrs.field(eq=_causes)
    warnings: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Snapshot]:
        return iter(self.snapshots)

    def __len__(self) -> int:
        return len(self.snapshots)

    def _body(self) -> JsonObject:
        return {
            "repo": self.repo,
            "snapshots": [snapshot.to_dict() for snapshot in self.snapshots],
            "errors": [{**error.to_dict(), "session_id": id} for id, error in self.errors.items()],
            "warnings": list(self.warnings),
        }

    @classmethod
    def _from_body(cls, body: Mapping[str, Any]) -> Self:
        return cls(
            repo=from_plain(body["repo"], str),
            snapshots=tuple(map(Snapshot.from_dict, body["snapshots"])),
            errors={e["session_id"]: GjcError(e["code"], e["message"]) for e in body["errors"]},
            warnings=from_plain(body["warnings"], tuple[str, ...]),
        )
