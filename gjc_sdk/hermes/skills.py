"""The skills that ship with the package, as complete folders."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gjc_sdk._base import package_data
from gjc_sdk._base.package_data import data_dir
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes import diffs
from gjc_sdk.hermes.changes import InstallChanges, Plan, content_of, file_errors
from gjc_sdk.hermes.settings import absolute
from gjc_sdk.toolkit import setup as toolkit
from gjc_sdk.transport.program import StrPath

AUTHOR = "gjc-sdk-author"
BASIC = ("gjc-sdk-discover", "gjc-sdk-operate", AUTHOR)
COORDINATOR = "gjc-sdk-coordinator"
EVENTS = "gjc-sdk-events"
ALL = (*BASIC, COORDINATOR, EVENTS, toolkit.SKILL)

COORDINATOR_KEY = "gjc_coordinator"
_TEMPLATE_VERSION = 1
_FRONT_MATTER_BYTES = 4000
_UNSCANNED = (".archive", ".git", ".hub", ".venv", "node_modules", "site-packages", "venv")
_NAME = re.compile(rb"""^name:\s*["']?([\w.-]+)""", re.MULTILINE)


def write_skills(
    directory: StrPath, *, force: bool = False, dry_run: bool = False
) -> InstallChanges:
    """Write every skill into a directory, each as a folder that holds nothing of this machine.

    Args:
        force: Replace files that differ, and keep copies of them beside the directory.
        dry_run: Only say what would change.
    """
    folder = absolute(directory)
    plan = Plan(folder, folder.parent / "gjc-sdk-backups", force=force, dry_run=dry_run)
    with file_errors(), plan:
        place(plan, folder, skill_files(ALL), {})
        return plan.apply()


def skill_files(names: Collection[str], server_key: str = COORDINATOR_KEY) -> dict[str, bytes]:
    """Return the files of these skills, by their paths from the folder of skills."""
    root, files = data_dir("skills"), {}
    for name in names:
        if name == COORDINATOR:
            files[f"{name}/SKILL.md"] = operator_instructions(server_key).encode()
            continue
        for path in sorted((root / name).rglob("*.md")):
            files[path.relative_to(root).as_posix()] = path.read_bytes()
    for template in package_data.NAMES if AUTHOR in names else ():
        files[f"{AUTHOR}/templates/{template}"] = package_data.read_template(template).encode()
    return files


def operator_instructions(server_key: str) -> str:
    template = data_dir("skills") / COORDINATOR / f"operator-instructions.v{_TEMPLATE_VERSION}.md"
    values = {
        "TEMPLATE_VERSION": str(_TEMPLATE_VERSION),
        "SERVER_KEY": server_key,
        "TOOL_PREFIX": f"mcp__{re.sub('[^A-Za-z0-9_]', '_', server_key)}__",
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda hit: values[hit[1]], template.read_text("utf-8"))


def digest(content: bytes) -> str:
    """Identify a file's text. Being saved with other line ends or a BOM is not an edit."""
    text = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    return hashlib.sha256(text).hexdigest()


def names_of(files: Collection[str]) -> list[str]:
    return sorted({path.partition("/")[0] for path in files})


def place(plan: Plan, folder: Path, wanted: Mapping[str, bytes], ours: Mapping[str, str]) -> None:
    """Plan to have just the `wanted` files where `ours`, known by their digests, were."""
    for name in names_of([*wanted, *ours]):
        if (folder / name).is_symlink():
            raise UsageError(
                "conflict",
                f"{folder / name} is a link, and what it leads to is not ours to change. "
                "Nothing was changed. Remove the link and try again.",
            )
    for name in {**wanted, **ours}:
        path, new = folder / name, wanted.get(name)
        old = content_of(path)
        if old is not None and new is not None and digest(old) == digest(new):
            continue
        is_ours = old is not None and digest(old) == ours.get(name)
        if old is not None and not is_ours:
            cause = "was edited" if name in ours else "differs from the file of this release"
            plan.conflict(path, f"{path} {cause}.")
        mode = 0o755 if new and new.startswith(b"#!") else None
        diff = diffs.of_text(path, old, new) if is_ours and old and new else ""
        plan.write(path, old, new, mode=mode, diff=diff)


def twins(folder: Path, others: Collection[Path], names: Collection[str]) -> Iterator[Path]:
    """Find other skills of these names. With two of one name, Hermes loads neither."""
    seen = {(folder / name).resolve() for name in names}
    for root in (folder, *others):
        for walked, subfolders, files in os.walk(root, followlinks=True):
            here = Path(walked)
            if here.resolve() in seen or here.name in _UNSCANNED:
                subfolders.clear()
                continue
            seen.add(here.resolve())
            if "SKILL.md" in files and (here.name in names or _name_in(here) in names):
                yield here


def _name_in(skill: Path) -> str | None:
    with suppress(OSError), (skill / "SKILL.md").open("rb") as file:
        if found := _NAME.search(file.read(_FRONT_MATTER_BYTES)):
            return found[1].decode()
    return None
