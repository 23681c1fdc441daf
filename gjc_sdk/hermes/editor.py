"""Bringing a home from what was installed to what is wanted, and touching nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from gjc_sdk._base.files import STAGED
from gjc_sdk._base.records import ABSENT
from gjc_sdk._base.text import excerpt
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes import coordinator, diffs, plugin_files, skills
from gjc_sdk.hermes.changes import PRIVATE, FileWrite, Plan, content_of
from gjc_sdk.hermes.record import (
    FOLDER,
    PENDING,
    RECORD,
    Installed,
    Placed,
    fingerprint,
    plain,
    read_record,
)
from gjc_sdk.hermes.settings import (
    CONFIG,
    ROUTES,
    JsonSettings,
    Keys,
    YamlSettings,
    dotted,
    is_profile,
    root_of,
)
from gjc_sdk.webhook.settings import FILE_NAME


class ConfigEntry(NamedTuple):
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

    An install first writes down what it is about to do. Whatever follows a killed one compares
    that with the files, and so knows what is ours and what to put back.

    Args:
        start_anew: Replace a settings file that does not parse, and keep a copy of it.

    Attributes:
        routes: The routes that a sender's file may have been written for.
    """

    def __init__(self, plan: Plan, *, start_anew: bool = False) -> None:
        self.plan = plan
        self.home = plan.directory
        self._start_anew = start_anew
        self._files: dict[str, JsonSettings] = {}
        self._saved = {name: content_of(self.home / name) for name in (RECORD, PENDING)}
        recorded = read_record(self.home / RECORD) or self._cloned()
        pending = read_record(self.home / PENDING)
        if recorded == Installed() and pending is None:
            recorded = unrecorded(self.home)
        self.unfinished = pending is not None
        self.installed = recorded if pending is None else self._as_far_as_done(pending, recorded)
        self.routes = [found.route for found in (pending, recorded) if found and found.route]
        self._created = list(self.installed.created)

    def _is_in_place(self, placed: Placed) -> bool:
        return fingerprint(self.settings(placed.file).get(placed.path)) == placed.digest

    def _as_far_as_done(self, wanted: Installed, before: Installed) -> Installed:
        """Take from `wanted` the files and entries that are in place, and the rest as it was."""
        files = {
            name: digest
            for name, digest in wanted.files.items()
            if skills.digest(content_of(self.home / "skills" / name) or b"") == digest
        }
        done = filter(self._is_in_place, wanted.entries)
        entries = {(placed.file, placed.path): placed for placed in (*before.entries, *done)}
        return attrs.evolve(
            wanted, files={**before.files, **files}, entries=tuple(entries.values())
        )

    def _cloned(self) -> Installed:
        """Hermes clones a profile with our skills and entries, but without the record of them."""
        root = root_of(self.home)
        for source in [root, *sorted(root.glob("profiles/*"))] if is_profile(self.home) else []:
            with suppress(UsageError, OSError):
                record = read_record(source / RECORD) or Installed()
                found = self._as_far_as_done(record, Installed())
                if any(not placed.shared for placed in found.entries):
                    return attrs.evolve(found, route=None, notices=None)
                if found.files:  # The plugin is not cloned, so neither are its rights.
                    return Installed(
                        files=found.files, entries=found.entries, created=found.created
                    )
        return Installed()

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

    def peek(self, name: str) -> dict[str, Any]:
        """Read a JSON file that we may not have to change. Hermes skips one that does not parse."""
        try:
            return (self._files.get(name) or JsonSettings(self.home / name)).data
        except UsageError:
            return {}

    def install(
        self,
        setup: Installed,
        files: Mapping[str, bytes],
        entries: Iterable[ConfigEntry],
        keeping: Iterable[Keys] = (),
        *,
        revokes: bool = False,
    ) -> None:
        ours = {**(self._copies() if revokes else {}), **self.installed.files}
        skills.place(self.plan, self.home / "skills", files, ours)
        self._note_copies(skills.names_of([*files, *ours]))
        plugin_files.place(self.plan, setup)
        old = {(placed.file, placed.path): placed for placed in self.installed.entries}
        new = [self._put(entry, old.pop((entry.file, entry.path), None)) for entry in entries]
        for placed in old.values():
            if placed.path not in keeping:
                self._take_out(placed)
        self._drop_strays(but=setup.coordinator)
        self._drop_empty_sections()
        digests = {name: skills.digest(content) for name, content in files.items()}
        record = attrs.evolve(
            setup, files=digests, entries=tuple(new), created=tuple(self._created)
        )
        self._write(record)

    def _copies(self) -> dict[str, str]:
        """Find unedited copies of the skills that write, which `--read-only` must not leave."""
        folder = self.home / "skills"
        return {
            name: skills.digest(content)
            for name, content in skills.skill_files((skills.OPERATE, skills.AUTHOR)).items()
            if content_of(folder / name) == content
        }

    def _note_copies(self, ours: list[str]) -> None:
        """Name the user's own copies of the skills that write, which know nothing of our limits."""
        for name in (skills.OPERATE, skills.AUTHOR):
            if name not in ours and (folder := self.home / "skills" / name).is_dir():
                self.plan.notes.append(
                    f"{folder} is your own copy, so it stays. It tells Hermes how to write from "
                    "its shell, where the limits of this install do not hold."
                )

    def uninstall(self, keeping: Iterable[Keys] = ()) -> None:
        skills.place(self.plan, self.home / "skills", {}, self.installed.files)
        for placed in self.installed.entries:
            if placed.path not in keeping:
                self._take_out(placed)
        if self.installed != Installed():
            self._drop_strays()
        self._drop_empty_sections()
        self._write(None)

    def _drop_strays(self, but: str | None = None) -> None:
        config = self.settings(CONFIG)
        for key in plugin_files.guarded_servers(config.data):
            if key != but:
                path = ("mcp_servers", key)
                cause = f"{dotted(path)} is a stray copy of our Coordinator, and is removed."
                self.plan.keep_copy(config.path, cause)
                config.set(path, ABSENT)

    def _drop_empty_sections(self) -> None:
        for name, *path in sorted(self._created, key=len, reverse=True):
            if path and self.settings(name).get(tuple(path)) == {}:
                self.settings(name).set(tuple(path), ABSENT)
                self._created.remove((name, *path))

    def _put(self, entry: ConfigEntry, placed: Placed | None) -> Placed:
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
        found = settings.get(placed.path)
        if found is ABSENT or (plain(found),) == placed.earlier:
            return
        if placed.path == plugin_files.ENABLED and isinstance(found, list):
            others = [name for name in found if name != plugin_files.NAME]
            if others or placed.earlier:
                settings.set(placed.path, others)
                return
        elif fingerprint(found) != placed.digest:
            if placed.shared or coordinator.is_signed(found):
                self.plan.notes.append(f"{dotted(placed.path)} was set anew since, so it stays.")
                return
            # An edit must not keep a server or a route of ours alive.
            self.plan.keep_copy(settings.path, f"{dotted(placed.path)} was edited, and is removed.")
        settings.set(placed.path, placed.earlier[0] if placed.earlier else ABSENT)

    def _conflict(self, settings: JsonSettings, path: Keys, *, edited: bool) -> None:
        cause = "was edited" if edited else "was not written by gjc-sdk"
        self.plan.conflict(settings.path, f"{dotted(path)} in {settings.path} {cause}.")

    def _write(self, record: Installed | None) -> None:
        ours = record.entries if record else ()
        # A route goes in only after its restrictions, and comes out before them.
        for name in (CONFIG, ROUTES) if record else (ROUTES, CONFIG):
            if (settings := self._files.get(name)) is None:
                continue
            content = settings.content
            if record is None and (name,) in self._created and _is_blank(content):
                content = None
            # The list of plugins holds the user's too, and no value of theirs is shown.
            paths = [p.path for p in ours if p.file == name and p.path != plugin_files.ENABLED]
            is_private = settings.saved is None or (name == ROUTES and paths)
            diff = diffs.of_settings(settings.path, settings.saved_data, settings.data, paths)
            mode = PRIVATE if is_private else None
            self.plan.write(settings.path, settings.saved, content, mode=mode, diff=diff)
        if record is None and self.installed != Installed():
            plugin_files.place(self.plan, None)
        self.plan.write(self.home / RECORD, self._saved[RECORD], record_text(record), mode=PRIVATE)
        self._prepare_for_a_kill(record)

    def _prepare_for_a_kill(self, record: Installed | None) -> None:
        plan, home, saved = self.plan, self.home, self._saved
        plan.first += [FileWrite(path, content_of(path), None) for path in self.leftovers()]
        if self.unfinished or (saved[RECORD] is None and self.installed != Installed()):
            plan.first.append(
                FileWrite(home / RECORD, saved[RECORD], record_text(self.installed), PRIVATE)
            )
            plan.last.append(FileWrite(home / RECORD, saved[RECORD], record_text(record), PRIVATE))
        if self.unfinished:
            plan.first.append(FileWrite(home / PENDING, saved[PENDING], None))
        if record is not None and plan.writes:
            plan.first.append(
                FileWrite(home / PENDING, saved[PENDING], record_text(record), PRIVATE)
            )
            plan.last.append(FileWrite(home / PENDING, saved[PENDING], None))

    def leftovers(self) -> list[Path]:
        """Find the half-written files of a killed run, which may hold secrets."""
        targets = [(self.home / name).resolve() for name in (CONFIG, ROUTES)]
        found = [p for file in targets for p in file.parent.glob(f".{escape(file.name)}*{STAGED}")]
        # All else in a state directory is a watcher's, which may be writing it just now.
        states = [Path(route.state_dir) for route in self.routes]
        found += [path for state in states for path in state.glob(f".{FILE_NAME}*{STAGED}")]
        found += (self.home / FOLDER).glob(f".*{STAGED}")
        found += plugin_files.guard_file(self.home).parent.glob(f".{plugin_files.GUARD}*{STAGED}")
        ours = [
            f"{FOLDER}/backups",
            plugin_files.FOLDER,
            *(f"skills/{name}" for name in skills.ALL),
        ]
        for folder in map(self.home.joinpath, ours):
            found += folder.rglob(f".*{STAGED}")
        return [path for path in dict.fromkeys(map(Path.resolve, found)) if path.is_file()]


def unrecorded(home: Path) -> Installed:
    """Return what is left of an install whose record is gone, if the plugin shows one."""
    was_installed = (home / plugin_files.FOLDER / plugin_files.SETUP).exists()
    return Installed(files=skills.found_in(home / "skills") if was_installed else {})


def plan_for(home: Path, *, force: bool = False, dry_run: bool = False) -> Plan:
    return Plan(home, home / FOLDER / "backups", force=force, dry_run=dry_run)


def record_text(record: Installed | None) -> bytes | None:
    return None if record is None else f"{record.to_json(indent=2)}\n".encode()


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
