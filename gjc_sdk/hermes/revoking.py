"""Taking rights away from a home in which the rest of an install or uninstall cannot be done."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs

from gjc_sdk._base.json import object_at
from gjc_sdk._base.records import ABSENT
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.hermes import coordinator, origins, plugin_files, servers, skills
from gjc_sdk.hermes.changes import PRIVATE, Plan, content_of, file_errors
from gjc_sdk.hermes.editor import plan_for, record_text, unrecorded
from gjc_sdk.hermes.record import PENDING, RECORD, Installed, read_record
from gjc_sdk.hermes.settings import CONFIG, YamlSettings


@contextmanager
def whatever_fails(home: Path, *, reads_too: bool) -> Iterator[None]:
    """If the block fails, take Hermes's rights away all the same, and say so in its error."""
    try:
        yield
    except GjcError as error:
        if error.code == "file_in_use":
            raise
        with file_errors(), plan_for(home, force=True) as plan:
            left = _revoke(plan, reads_too)
            if not plan.apply().files:
                raise
        lost = "its tools" if reads_too else "its write tools"
        message = error.message.replace(" Nothing was changed.", "")
        advice = f"Hermes has lost {lost} all the same.{left}"
        raise type(error)(error.code, f"{message} {advice}") from error


def _revoke(plan: Plan, reads_too: bool) -> str:
    """Plan it, and return a sentence on what could not be taken away."""
    records = []
    for path in (plan.directory / RECORD, plan.directory / PENDING):
        try:
            record = read_record(path)
        except UsageError:
            continue  # The plugin cannot read it either, and so refuses every call.
        if record is not None:
            records.append(record)
            grants = origins.without_writes(record.grants)
            less = attrs.evolve(record, allow=(), tasks=None, grants=grants)
            less = attrs.evolve(less, is_revoked=record.coordinator is not None)
            less = attrs.evolve(less, repos=(), everywhere=False) if reads_too else less
            plan.write(path, content_of(path), record_text(less), mode=PRIVATE)
    records = records or [unrecorded(plan.directory)]
    for name in {name for record in records for name in record.files if skills.can_write(name)}:
        path = plan.directory / "skills" / name
        if path.is_file() and not (plan.directory / "skills" / Path(name).parts[0]).is_symlink():
            plan.keep_copy(path, f"{path} was removed.")
            plan.write(path, content_of(path), None)
    try:
        _servers(plan, records, reads_too)
    except UsageError:
        return f" The servers in {CONFIG} stay as they are until you run this again."
    return ""


def _servers(plan: Plan, records: list[Installed], reads_too: bool) -> None:
    """Take out the servers of an earlier release, and what the Coordinator may change."""
    config = YamlSettings(plan.directory / CONFIG)
    paths = {placed.path for record in records for placed in record.entries}
    paths |= {("mcp_servers", key) for key in plugin_files.guarded_servers(config.data)}
    for path in [
        path for path in paths if path[0] == "mcp_servers" and object_at(config.data, *path)
    ]:
        block = config.get(path)
        if reads_too or path[1] == servers.WRITE_SERVER:
            config.set(path, ABSENT)
        elif coordinator.MUTATIONS in object_at(block, "env"):
            config.set(path, coordinator.read_only(block))
    if config.content != config.saved:
        plan.keep_copy(config.path, f"{config.path} was changed.")
        plan.write(config.path, config.saved, config.content)
