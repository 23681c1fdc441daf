"""One signature, in the two sets of headers that Hermes and the Minecraft Agent Toolkit give it."""

from __future__ import annotations

import hashlib
import hmac
from typing import NamedTuple
from urllib.parse import quote


class Scheme(NamedTuple):
    """The headers of one scheme, and what stands before the digest."""

    signature: str
    prefix: str
    timestamp: str
    id: str


# Hermes answers 401 to a prefix, and de-duplicates on no other id header that suits us.
HERMES = Scheme("X-Webhook-Signature-V2", "", "X-Webhook-Timestamp", "X-Request-ID")
TOOLKIT = Scheme("X-MC-Agent-Signature", "sha256=", "X-MC-Agent-Timestamp", "X-MC-Agent-Event-Id")
SCHEMES = {"hermes": HERMES, "mc-agent": TOOLKIT}


def signature(scheme: Scheme, secret: str, timestamp: str, body: bytes) -> str:
    message = timestamp.encode() + b"." + body
    return scheme.prefix + hmac.new(secret.encode(), message, hashlib.sha256).hexdigest()


def signed_headers(
    scheme: Scheme, secret: str, body: bytes, *, id: str, type: str, attempt: int, at: float
) -> dict[str, str]:
    timestamp = str(int(at))
    headers = {
        scheme.signature: signature(scheme, secret, timestamp, body),
        scheme.timestamp: timestamp,
        scheme.id: header_value(id),
    }
    if scheme is TOOLKIT:
        headers |= {"X-MC-Agent-Event-Type": header_value(type), "X-MC-Agent-Attempt": str(attempt)}
    return headers


def header_value(text: str) -> str:
    """Escape a sender's text so that it fits in a header, and different texts stay different."""
    return quote(text, safe=":/@")
