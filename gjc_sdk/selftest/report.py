"""The result of a selftest."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import ClassVar

import attrs

from gjc_sdk._base.records import Result


class CheckVerdict(StrEnum):
    """How a check ended. `UNSUPPORTED` is decided from GJC's version, before anything runs."""

    PASS = "pass"
    FAIL = "fail"
    UNSUPPORTED = "unsupported"


@attrs.frozen(kw_only=True)
class CheckResult:
    """One check on one transport.

    Attributes:
        transport: `cli` or `resident`, or `None` for a check that uses neither.
        claim: What the check shows if it passes.
        subject: On a failure, what was looked at. `expected` and `got` are its two values.
        unsafe: On a failure, the features that cannot be trusted with this GJC.
        reason: Why the check is unsupported.
    """

    name: str
    transport: str | None
    result: CheckVerdict
    claim: str
    seconds: float = 0.0
    subject: str | None = None
    expected: str | None = None
    got: str | None = None
    unsafe: str | None = None
    reason: str | None = None


@attrs.frozen(kw_only=True)
class Selftest(Result):
    """How one GJC did in the checks of `gjc-sdk selftest`.

    Attributes:
        dialect: The range of versions that this GJC is treated as.
        warnings: What was noticed, but does not count as a failure.
    """

    schema: ClassVar[str] = "gjc-sdk.selftest"

    gjc_version: str | None
    dialect: str
    sdk_version: str
    system: str
    python: str
    started_at: datetime
    seconds: float
    checks: tuple[CheckResult, ...]
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether no check failed. The result is true only then."""
        return all(check.result is not CheckVerdict.FAIL for check in self.checks)
