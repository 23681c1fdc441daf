"""JSON, text, ids and times, written the way GJC writes them."""

from __future__ import annotations

import json
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def encode(value: object) -> bytes:
    """Compact UTF-8 JSON. A lone surrogate becomes an escape, as in JavaScript."""
    return dumps(value).encode("utf-8", "backslashreplace")


def decode(data: bytes) -> Any:
    return json.loads(data)


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def cut(data: bytes, start: int, limit: int) -> tuple[str, int]:
    """At most `limit` bytes of text from `start`, in whole characters, and where they end."""
    end = min(start + limit, len(data))
    while start < end < len(data) and data[end] & 0xC0 == 0x80:
        end -= 1
    return data[start:end].decode("utf-8", "replace"), end


def digest(data: bytes) -> str:
    import hashlib

    return hashlib.sha256(data).hexdigest()


def random_hex(digits: int) -> str:
    return os.urandom(digits // 2).hex()


def uuid() -> str:
    h = random_hex(32)
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-8{h[17:20]}-{h[20:]}"


def ulid() -> str:
    number = now() << 80 | int(random_hex(20), 16)
    return "".join("0123456789abcdefghjkmnpqrstvwxyz"[number >> n & 31] for n in range(125, -1, -5))


def now() -> int:
    """Epoch milliseconds."""
    return time.time_ns() // 1_000_000


def iso(at: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at // 1000)) + f".{at % 1000:03}Z"
