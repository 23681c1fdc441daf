"""The one exception of the simulated GJC."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping


class GjcError(Exception):
    """A refusal under its inner code. The keyword arguments show only in the CLI's envelope."""

    def __init__(
        self,
        code: str,
        message: str | None = None,
        *,
        certainty: str | None = None,
        retryability: str | None = None,
        diagnostic: str | None = None,
        references: int = 0,
        evidence_reason: str | None = None,
    ) -> None:
        super().__init__(code)
        self.code = code
        self.message = message or code
        self.certainty = certainty
        self.retryability = retryability
        self.diagnostic = diagnostic
        self.references = references
        self.evidence_reason = evidence_reason
        self.beside: dict[str, object] = {}  # A frame's keys beside `error`.

    def frame(self) -> dict[str, object]:
        return {"ok": False, **self.beside, "error": {"code": self.code, "message": self.message}}


def required_text(source: Mapping[str, object], key: str) -> str:
    value = source.get(key)
    if not isinstance(value, str) or not value.strip():
        raise GjcError("invalid_input", f"{key} must be a non-empty string.")
    return value
