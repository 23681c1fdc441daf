"""Which of a provider's failures pass by themselves, and which every task would meet."""

from __future__ import annotations

import re
from http import HTTPStatus

from gjc_sdk.classify.quota import is_limited
from gjc_sdk.classify.status import Failure

_NO_ANSWER = re.compile(
    r"overloaded|timed? ?out|connect|socket|network|fetch failed|stream (?:ended|closed|stalled)"
    r"|econnreset|enotfound|eai_again|terminated|unavailable",
    re.IGNORECASE,
)
_NO_LOGIN = re.compile(
    r"unauthori[sz]ed|authenticat|api.?key|token .{0,20}(?:expired|revoked|invalid)|/login",
    re.IGNORECASE,
)


def is_passing(failure: Failure) -> bool:
    """Say whether the same request may work in a while: after a 5xx, a rate limit or an outage."""
    if failure.quota_spent:
        return False
    if is_limited(failure.message or "", failure.status, failure.code):
        return True
    if failure.status is None:
        return _NO_ANSWER.search(_words(failure)) is not None and not is_shared(failure)
    is_servers = failure.status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return is_servers or failure.status == HTTPStatus.REQUEST_TIMEOUT


def is_shared(failure: Failure) -> bool:
    """Say whether any prompt to this model would fail so, until a person mends the login."""
    if failure.status is None:
        return _NO_LOGIN.search(_words(failure)) is not None
    return failure.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


def _words(failure: Failure) -> str:
    return f"{failure.code or ''} {failure.message or ''}"
