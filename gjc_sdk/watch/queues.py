"""Which of the outbox's events belong to a watcher, however it was started before."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from gjc_sdk._base.json import JsonObject, text_at
from gjc_sdk.core import locate
from gjc_sdk.watch.memory import Area


class WatchQueues:
    """A watcher files its events under its first area, and may have had any other in front."""

    prefix = "watch:"

    def __init__(self, areas: Sequence[Area]) -> None:
        self.names = [f"{self.prefix}{area.key}".removesuffix("/.git") for area in areas]
        self._areas = areas
        self._locate = functools.cache(locate)

    def covers(self, event: JsonObject) -> bool:
        if any(area.scope == "all" for area in self._areas):
            return True
        repo = text_at(event, "repo")
        place = self._locate(repo) if repo else None
        return place is not None and any(area.covers(place) for area in self._areas)
