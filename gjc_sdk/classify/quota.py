"""Whether a provider's error means that the quota is spent."""

from __future__ import annotations

import re

_PAYMENT_REQUIRED = 402
_SIGNS = re.compile(
    r"insufficient[_ ](?:quota|credits?|balance|funds)|exceeded your (?:current )?quota"
    r"|quota (?:has been |is |was )?(?:exceeded|exhausted|reached)|quota_(?:exceeded|exhausted)"
    r"|(?:usage|spend(?:ing)?|weekly|monthly|daily|session|plan)[_ ]limit"
    r"|credit balance is too low|out of credits|billing_hard_limit|hit your limit",
    re.IGNORECASE,
)


def is_spent(text: str, status: int | None = None, code: str | None = None) -> bool:
    """Say whether an error shows a spent quota. Give it an error's text, never an agent's prose.

    A bare 429 does not: it may be a rate limit that passes within seconds.
    """
    return status == _PAYMENT_REQUIRED or _SIGNS.search(f"{code or ''} {text}") is not None
