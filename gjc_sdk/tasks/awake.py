"""Keeping the machine awake, where it lets us."""

from __future__ import annotations

import logging
import threading

_PATIENCE = 5.0  # No machine falls asleep so soon, and wakepy is slow to load.

_log = logging.getLogger("gjc_sdk.supervisor")


class Wakefulness:
    """Asks in a thread, since a desktop that is slow to answer must not hold up a cap."""

    def __init__(self) -> None:
        self._enough: threading.Event | None = None

    def keep(self, is_needed: bool) -> None:
        if is_needed and self._enough is None:
            self._enough = threading.Event()
            threading.Thread(target=_stay_awake, args=[self._enough], daemon=True).start()
        elif not is_needed and self._enough is not None:
            self._enough.set()
            self._enough = None


def _stay_awake(enough: threading.Event) -> None:
    if enough.wait(_PATIENCE):
        return
    from wakepy import keep

    with keep.running(on_fail="pass") as mode:
        _log.info("The machine %s kept awake.", "is" if mode.active else "cannot be")
        enough.wait()
