"""Bringing a home from what was installed to what is wanted, and touching nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gjc_sdk._base.records import ABSENT
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes import coordinator, skills
from gjc_sdk.hermes.changes import PRIVATE, Plan, content_of
from gjc_sdk.hermes.record import FOLDER, RECORD, Installed, Placed, fingerprint, plain, read_record
from gjc_sdk.hermes.settings import CONFIG, ROUTES, JsonSettings, Keys, YamlSettings, dotted


class Entry(NamedTuple):
    """What we want at one place of a settings file.

    Attributes:
        shared: It is a setting of Hermes's, which the operator may change without blocking an
            uninstall.
        takes_over: It may replace what is there without `force`.
    """

    file: str
    path: Keys
    value: Any
    shared: bool = False
    takes_over: bool = False


class Editor:
    """One change to a home. It is all in memory until `plan` is applied.

    Args:
        start_anew: Replace a settings file that does not parse, and keep a copy of it.
    """

    def __init__(self, home: Path, *, force: bool = False, start_anew: bool = False) -> None:
        self.home = home
        self.plan = Plan(home, home / FOLDER / "backups", force=force)
        self._saved_record = content_of(home / RECORD)
        self.installed = read_record(home) or Installed()
        self._start_anew = start_anew
        self._files: dict[str, JsonSettings] = {}
        self._created = list(self.installed.created)

    def settings(self, name: str) -> JsonSettings:
        """Read a settings file on first use, so that one that we do not need cannot block us."""
        if name not in self._files:
            kind = YamlSettings if name == CONFIG else JsonSettings
            try:
                self._files[name] = kind(self.home / name)
            except UsageError as error:
                if not self._start_anew or error.code != "invalid_config":
                    raise
                self._files[name] = kind(self.home / name, start_anew=True)
                cause = (
                    f"{self.home / name} does not parse, so it starts anew without your entries."
                )
                self.plan.conflict(self.home / name, cause)
        return self._files[name]

    def install(
        self, setup: Installed, files: Mapping[str, bytes], entries: Iterable[Entry]
    ) -> None:
        skills.place(self.plan, self.home / "skills", files, self.installed.files)
        old = {(placed.file, placed.path): placed for placed in self.installed.entries}
        new = [self._put(entry, old.pop((entry.file, entry.path), None)) for entry in entries]
        for placed in old.values():
            self._take_out(placed)
        digests = {name: skills.digest(content) for name, content in files.items()}
        record = attrs.evolve(
            setup, files=digests, entries=tuple(new), created=tuple(self._created)
        )
        self._write(f"{record.to_json(indent=2)}\n".encode())

    def uninstall(self, keeping: Iterable[Keys] = ()) -> None:
        skills.place(self.plan, self.home / "skills", {}, self.installed.files)
        for placed in self.installed.entries:
            if placed.path not in keeping:
                self._take_out(placed)
        for name, *path in sorted(self._created, key=len, reverse=True):
            if path and self.settings(name).get(tuple(path)) == {}:
                self.settings(name).set(tuple(path), ABSENT)
        self._write(None)

    def _put(self, entry: Entry, placed: Placed | None) -> Placed:
        _refuse_variables(entry.value)
        settings = self.settings(entry.file)
        found = settings.get(entry.path)
        is_ours = placed is not None and fingerprint(found) == placed.digest
        is_same = fingerprint(found) == fingerprint(entry.value)
        if not (found is ABSENT or is_ours or is_same or entry.takes_over):
            self._conflict(settings, entry.path, edited=placed is not None)
        is_own = not (entry.shared or entry.takes_over)
        if placed is not None and (is_ours or is_own):
            earlier = placed.earlier
        else:
            earlier = () if found is ABSENT or (is_own and is_same) else (plain(found),)
        missing: list[Keys] = [(entry.file,)] if settings.saved is None else []
        for depth in range(1, len(entry.path)):
            if settings.get(entry.path[:depth]) is ABSENT:
                missing.append((entry.file, *entry.path[:depth]))
        self._created += [keys for keys in missing if keys not in self._created]
        settings.set(entry.path, entry.value)
        return Placed(
            file=entry.file,
            path=entry.path,
            digest=fingerprint(entry.value),
            shared=entry.shared,
            earlier=earlier,
        )

    def _take_out(self, placed: Placed) -> None:
        settings = self.settings(placed.file)
        if (found := settings.get(placed.path)) is ABSENT:
            return
        if fingerprint(found) != placed.digest:
            if placed.shared or coordinator.is_signed(found):
                self.plan.notes.append(f"{dotted(placed.path)} was set anew since, so it stays.")
                return
            self._conflict(settings, placed.path, edited=True)
        settings.set(placed.path, placed.earlier[0] if placed.earlier else ABSENT)

    def _conflict(self, settings: JsonSettings, path: Keys, *, edited: bool) -> None:
        cause = "was edited" if edited else "was not written by gjc-sdk"
        self.plan.conflict(settings.path, f"{dotted(path)} in {settings.path} {cause}.")

    def _write(self, record: bytes | None) -> None:
        # A route goes in only after its restrictions, and comes out before them.
        for name in (CONFIG, ROUTES) if record else (ROUTES, CONFIG):
            if (settings := self._files.get(name)) is None:
                continue
            content = settings.content
            if record is None and (name,) in self._created and _is_blank(content):
                content = None
            is_private = settings.saved is None or (name == ROUTES and record is not None)
            mode = PRIVATE if is_private else None
            self.plan.write(settings.path, settings.saved, content, mode=mode)
        # Last, so that the next run can finish one that was killed.
        self.plan.write(self.home / RECORD, self._saved_record, record, mode=PRIVATE, quiet=True)


def _is_blank(content: bytes | None) -> bool:
    return (content or b"").strip() in (b"", b"{}")


def _refuse_variables(value: Any) -> None:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_variables(item)
    elif isinstance(value, str) and ("${" in value or not value.replace("\n", "").isprintable()):
        raise UsageError(
            "invalid_argument",
            f"Hermes would misread '{excerpt(value)}', which holds ${{ or a control character. "
            "Use another path.",
        )
