"""A value together with how well it is known."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar, Generic, NoReturn, TypeVar, overload

import attrs

from gjc_sdk._base.records import ABSENT, Document, from_plain, to_plain
from gjc_sdk.errors import FieldError, UsageError

T_co = TypeVar("T_co", covariant=True)
V = TypeVar("V")


class Label(StrEnum):
    """How well a field is known. Only the first three come with a value.

    Attributes:
        CONFIRMED: GJC or Git gave this very value. "There is no goal" can be confirmed too.
        INFERRED: It follows from other facts, or is GJC's estimate, or is only a part of the whole.
        STALE: It was read, but there is a sign that it may no longer hold.
        UNAVAILABLE: The query failed, so there is no value.
        UNKNOWN: The query worked, but its answer had no usable value.
    """

    CONFIRMED = "confirmed"
    INFERRED = "inferred"
    STALE = "stale"
    UNAVAILABLE = "unavailable"
    UNKNOWN = "unknown"


class Reason(StrEnum):
    """Why a field is not `confirmed`. An `unavailable` field has its error's code instead."""

    DERIVED = "derived"
    ESTIMATE = "estimate"
    PARTIAL = "partial"
    RESOURCE_GONE = "resource_gone"
    FROM_TRANSCRIPT = "from_transcript"
    NO_BROKER = "no_broker"
    SAVED_FILE = "saved_file"
    SHARED_CHECKOUT = "shared_checkout"

    HOST_CHANGED = "host_changed"
    HOST_GONE = "host_gone"
    HOST_UNVERIFIED = "host_unverified"
    TOO_OLD = "too_old"
    CARRIED_OVER = "carried_over"
    BRANCH_MOVED = "branch_moved"

    ABSENT = "absent"
    REDACTED = "redacted"
    NULL = "null"
    WRONG_TYPE = "wrong_type"
    UNREADABLE = "unreadable"
    INPUTS_MISSING = "inputs_missing"
    NOT_LISTED = "not_listed"
    NOT_REQUESTED = "not_requested"
    UNPRICED = "unpriced"


_WITH_VALUE = frozenset({Label.CONFIRMED, Label.INFERRED, Label.STALE})


@attrs.frozen(eq=False, repr=False)
class Field(Document, Generic[T_co]):
    """One fact about a session, with its label and its source.

    A field has no truth value and cannot be compared with a bare value, because either would
    read "unavailable" as "no". Take the value with `require` or `get`.

    Attributes:
        label: How well the value is known.
        source: The query that it came from.
        observed_at: When that query answered, or failed.
        reason: A stable code for why the label is not `confirmed`.
        inputs: The fields that a derived value was decided by.
        earlier_reason: For a `stale` field, its reason before that, such as `partial`.
    """

    schema: ClassVar[str] = "gjc-sdk.field"

    label: Label = attrs.field(converter=Label)
    source: str
    observed_at: datetime
    # Empty or one value, since `None` is a value too: "no goal".
    _held: tuple[T_co] | tuple[()] = ()
    reason: str | None = None
    inputs: tuple[str, ...] = ()
    earlier_reason: str | None = None

    def __attrs_post_init__(self) -> None:
        if bool(self._held) != (self.label in _WITH_VALUE):
            raise ValueError(f"{self.label} fields {'have no' if self._held else 'need a'} value")
        if (self.reason is None) != (self.label is Label.CONFIRMED):
            raise ValueError("every label but confirmed needs a reason, and confirmed has none")

    @staticmethod
    def confirmed(value: V, source: str, at: datetime) -> Field[V]:
        """Make a field whose source gave this very value."""
        return Field(Label.CONFIRMED, source, at, (value,))

    @staticmethod
    def inferred(
        value: V, source: str, at: datetime, reason: str, inputs: tuple[str, ...] = ()
    ) -> Field[V]:
        """Make a field whose value is derived, estimated or partial."""
        return Field(Label.INFERRED, source, at, (value,), str(reason), inputs)

    @staticmethod
    def unavailable(source: str, at: datetime, code: str) -> Field[Any]:
        """Make a field whose source failed with this error code."""
        return Field(Label.UNAVAILABLE, source, at, (), str(code))

    @staticmethod
    def unknown(source: str, at: datetime, reason: str, inputs: tuple[str, ...] = ()) -> Field[Any]:
        """Make a field whose source answered without a usable value for it."""
        return Field(Label.UNKNOWN, source, at, (), str(reason), inputs)

    def as_stale(self, reason: str) -> Field[T_co]:
        """Return this field as `stale`, unless it is already or has no value."""
        if self.label not in (Label.CONFIRMED, Label.INFERRED):
            return self
        return attrs.evolve(self, label=Label.STALE, reason=str(reason), earlier_reason=self.reason)

    def aged(self, max_age: float | None, now: datetime | None = None) -> Field[T_co]:
        """Return this field, `stale` if it was observed over `max_age` seconds before `now`."""
        if max_age is None:
            return self
        if not max_age >= 0:
            raise UsageError("invalid_argument", "max_age must be zero or more seconds.")
        # An observation from the future means that the clock has moved, so its age is not known.
        age = ((now or datetime.now(UTC)) - self.observed_at).total_seconds()
        return self.as_stale(Reason.TOO_OLD) if abs(age) > max_age else self

    @property
    def has_value(self) -> bool:
        """Whether the label is one that comes with a value."""
        return bool(self._held)

    @property
    def partial(self) -> bool:
        """Whether only a part could be read."""
        return Reason.PARTIAL in (self.reason, self.earlier_reason)

    @property
    def value(self) -> T_co:
        """The value under any label, `stale` included. Raises `FieldError` if there is none."""
        if not self._held:
            self._refuse()
        return self._held[0]

    def require(
        self, *, accept: Collection[str] | None = None, max_age: float | None = None
    ) -> T_co:
        """Return the value, or raise a `FieldError` that says why it is not good enough.

        Args:
            accept: The labels that will do. By default any whole value that is `confirmed` or
                `inferred`, so that a program works on every GJC; never a partial or stale one.
            max_age: Treat a value older than this many seconds as `stale`.
        """
        field = self.aged(max_age)
        if not field._is_accepted(accept):
            field._refuse()
        return field.value

    @overload
    def get(
        self, *, accept: Collection[str] | None = None, max_age: float | None = None
    ) -> T_co | None: ...

    @overload
    def get(
        self, default: V, *, accept: Collection[str] | None = None, max_age: float | None = None
    ) -> T_co | V: ...

    def get(
        self,
        default: object = None,
        *,
        accept: Collection[str] | None = None,
        max_age: float | None = None,
    ) -> object:
        """Return what `require` would, or `default` where it would raise."""
        return self.value if self.aged(max_age)._is_accepted(accept) else default

    def _to_plain(self) -> dict[str, Any]:
        plain = {
            "label": self.label.value,
            "value": to_plain(self.value) if self.has_value else ABSENT,
            "source": self.source,
            "reason": self.reason or ABSENT,
            "earlier_reason": self.earlier_reason or ABSENT,
            "inputs": list(self.inputs) or ABSENT,
            "observed_at": to_plain(self.observed_at),
        }
        return {key: value for key, value in plain.items() if value is not ABSENT}

    @staticmethod
    def _from_plain(plain: Mapping[str, Any], kind: Any = Any) -> Field[Any]:
        maybe_text: Any = str | None
        return Field(
            Label(plain["label"]),
            from_plain(plain["source"], str),
            from_plain(plain["observed_at"], datetime),
            (from_plain(plain["value"], kind),) if "value" in plain else (),
            from_plain(plain.get("reason"), maybe_text),
            from_plain(plain.get("inputs", []), tuple[str, ...]),
            from_plain(plain.get("earlier_reason"), maybe_text),
        )

    @classmethod
    def _from_body(cls, body: Mapping[str, Any]) -> Field[Any]:
        # A document does not name its value's type. Ours hold lists as tuples.
        is_list = isinstance(body.get("value"), list)
        return cls._from_plain(body, tuple[Any, ...] if is_list else Any)

    def _is_accepted(self, accept: Collection[str] | None) -> bool:
        if accept is None:
            return self.label is Label.CONFIRMED or (
                self.label is Label.INFERRED and not self.partial
            )
        labels = {accept} if isinstance(accept, str) else set(accept)
        if not labels <= _WITH_VALUE:
            raise UsageError("invalid_argument", "accept takes only confirmed, inferred and stale.")
        return self.label in labels

    def _refuse(self) -> NoReturn:
        advice = f'Pass accept={{"{self.label}"}} to take it' if self._held else "It has no value"
        raise FieldError(
            f"field_{self.label}",
            f"This field from {self.source} is {self.label} ({self.reason or 'not accepted'}). "
            f"{advice}.",
        )

    def __bool__(self) -> bool:  # Not `NoReturn`, which would switch mypy off from there on.
        raise TypeError("A Field has no truth value. Use .require(), .get() or .has_value.")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Field):
            raise TypeError("A Field cannot be compared with a value. Use .require() or .get().")
        return attrs.astuple(self, recurse=False) == attrs.astuple(other, recurse=False)

    # Without a hash, `field in {"idle"}` raises too.
    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        parts = [_brief(value) for value in self._held]
        parts.append(self.label.value)
        if self.reason not in (None, Reason.DERIVED):
            parts.append(str(self.reason))
        return f"Field({', '.join(parts)}, from {', '.join(self.inputs) or self.source})"


def unread(source: str, at: str) -> Any:
    """Declare a record's field that is `unknown` unless given, as of its attribute `at`."""

    def unknown(record: object) -> Field[Any]:
        return Field.unknown(source, getattr(record, at), Reason.NOT_REQUESTED)

    return attrs.field(default=attrs.Factory(unknown, takes_self=True))


def items_of(field: Field[tuple[V, ...]]) -> tuple[V, ...]:
    """Return a list's items under any label. Getting none does not mean that there are none."""
    return field.value if field.has_value else ()


def _brief(value: object) -> str:
    if isinstance(value, StrEnum):
        return value.value
    if isinstance(value, tuple) and value:
        return f"<{len(value)} item{'s' * (len(value) > 1)}>"
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:79]}…"
