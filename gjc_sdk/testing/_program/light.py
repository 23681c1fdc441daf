"""The little that the program needs of `json` and `contextlib`, without importing them.

Those two load `re`, `enum` and `collections`, which would add two thirds to every call's time.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import contextmanager, suppress
    from json import loads

    def dumps(value: object) -> str: ...

else:
    import _json

    class _Defaults:
        strict = True
        object_hook = object_pairs_hook = None
        parse_float = parse_constant = float
        parse_int = int

    def _not_json(value):
        raise TypeError(f"{type(value).__name__} is not JSON")

    _scan = _json.make_scanner(_Defaults)
    _encode = _json.make_encoder(
        None, _not_json, _json.encode_basestring, None, ":", ",", False, False, True
    )

    def dumps(value):
        """Compact JSON, with no escapes for what is not ASCII."""
        return "".join(_encode(value, 0))

    def loads(data):
        with suppress(Exception):
            text = data.decode().strip(" \t\r\n")
            value, end = _scan(text, 0)
            if end == len(text):
                return value
        import json  # It reads what is unusual, and names what is wrong.

        return json.loads(data)

    class suppress:  # noqa: N801
        def __init__(self, *kinds):
            self._kinds = kinds

        def __enter__(self):
            pass

        def __exit__(self, kind, error, traceback):
            return isinstance(error, self._kinds)

    class _Scope:
        def __init__(self, steps):
            self._steps = steps

        def __enter__(self):
            return next(self._steps)

        def __exit__(self, kind, error, traceback):
            with suppress(StopIteration):
                self._steps.throw(error) if error else next(self._steps)
            return True

    def contextmanager(function):
        return lambda *arguments: _Scope(function(*arguments))


__all__ = ["contextmanager", "dumps", "loads", "suppress"]
