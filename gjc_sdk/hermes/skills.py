"""The skills that ship with the package, as they lie and as they are installed into a home."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gjc_sdk.core import StrPath
from gjc_sdk.errors import UsageError
from gjc_sdk.hermes import diffs, servers
from gjc_sdk.hermes.changes import InstallChanges, Plan, content_of, file_errors
from gjc_sdk.hermes.settings import absolute
from gjc_sdk.mcp.roots import GjcOptions
from gjc_sdk.package_data import data_dir
from gjc_sdk.toolkit import setup as toolkit

DISCOVER, OPERATE, AUTHOR = BASIC = ("gjc-sdk-discover", "gjc-sdk-operate", "gjc-sdk-author")
COORDINATOR = "gjc-sdk-coordinator"
EVENTS = "gjc-sdk-events"
ALL = (*BASIC, COORDINATOR, EVENTS, toolkit.SKILL)

COORDINATOR_KEY = "gjc_coordinator"
_SCRIPTS = "gjc-sdk-discover/scripts"
LAUNCHER = f"{_SCRIPTS}/gjc-sdk"
"""The script by which the installed skills run our command, by its path from `skills/`."""

# A program at the start of a line of a shell block, or of a command in backticks.
_PROGRAM = re.compile(r"(^ *|`)(gjc-sdk(?= [a-z])|gjc(?= sdk .*--)|python3(?= ))", re.MULTILINE)
_FRONT_MATTER_BYTES = 4000
_UNSCANNED = (".archive", ".git", ".hub", ".venv", "node_modules", "site-packages", "venv")
_NAME = re.compile(rb"""^name:\s*["']?([\w.-]+)""", re.MULTILINE)


def write_skills(
    directory: StrPath, *, force: bool = False, dry_run: bool = False
) -> InstallChanges:
    """Write the skills for GJC into a directory, each as a folder with nothing of this machine.

    Args:
        force: Replace files that differ, and keep copies of them beside the directory.
        dry_run: Only say what would change.
    """
    folder = absolute(directory)
    plan = Plan(folder, folder.parent / "gjc-sdk-backups", force=force, dry_run=dry_run)
    with file_errors(), plan:
        place(plan, folder, skill_files((*BASIC, COORDINATOR, EVENTS)), {})
        return plan.apply()


def skill_files(names: Collection[str]) -> dict[str, bytes]:
    """Return the files of these skills as they ship, by their paths from the folder of skills."""
    # The toolkit's lies apart, so that whoever copies `skills/` gets only those for GJC.
    roots = {toolkit.SKILL: Path(toolkit.__file__).parent}
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for name in names
        for root in [roots.get(name, data_dir("skills"))]
        for path in sorted((root / name).rglob("*"))
        if path.suffix in (".md", ".py", ".ts")
    }


def can_write(file: str) -> bool:
    """Say whether a skill's file tells how to write to a session, or does it."""
    return file.startswith((OPERATE, AUTHOR, _SCRIPTS))


def for_home(
    names: Collection[str], folder: Path, coordinator: str | None, *, launched: bool
) -> dict[str, bytes]:
    """Return these skills' files, naming the home's Coordinator and, if `launched`, its scripts."""
    key = coordinator or COORDINATOR_KEY
    files, scripts = skill_files(names), folder / _SCRIPTS
    for name in [name for name in files if name.endswith(".md")]:
        text = files[name].decode()
        if launched and name.startswith(BASIC):
            text = _PROGRAM.sub(lambda hit: hit[1] + shlex.quote(str(scripts / hit[2])), text)
        text = text.replace(f"`{COORDINATOR_KEY}`", f"`{key}`")
        text = text.replace(f"mcp__{COORDINATOR_KEY}__", f"mcp__{key.replace('-', '_')}__")
        files[name] = text.encode()
    return files


def launchers(gjc: GjcOptions) -> dict[str, bytes]:
    """Return a script for each program that the skills run.

    Hermes's shell may have neither our environment nor GJC on its PATH, and knows nothing of the
    options that the tools were installed with.
    """
    variables = {
        "GJC_BIN": gjc.gjc,
        "GJC_CODING_AGENT_DIR": gjc.agent_dir,
        "GJC_SDK_AGENT_DIR": gjc.agent_dir,
        "GJC_SDK_TRANSPORT": None if gjc.transport == "auto" else gjc.transport,
    }
    lines = [
        "#!/bin/sh",
        "# Written by `gjc-sdk hermes install`.",
        f'export PATH="$PATH":{shlex.quote(servers.search_path())}',
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items() if value),
    ]
    commands = {"gjc-sdk": servers.OUR_COMMAND, "gjc": [str(gjc.gjc)], "python3": [sys.executable]}
    return {
        f"{_SCRIPTS}/{name}": os.fsencode("\n".join([*lines, f'exec {shlex.join(argv)} "$@"\n']))
        for name, argv in commands.items()
    }


def found_in(folder: Path) -> dict[str, str]:
    """Return what a lost record would say of the files that are there: each one's own digest."""
    plain, launched = (for_home(ALL, folder, None, launched=flag) for flag in (False, True))
    found = {}
    for name in [*plain, *launchers(GjcOptions())]:
        if (content := content_of(folder / name)) is not None:
            found[name] = digest(content if content == launched.get(name) else plain.get(name, b""))
    return found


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
    shipped = skill_files(ALL)
    for name in {**wanted, **ours}:
        path, new = folder / name, wanted.get(name)
        old = content_of(path)
        if old is not None and new is not None and digest(old) == digest(new):
            if name.startswith(_SCRIPTS):  # A shell needs its very bytes, and its mode.
                plan.write(path, old, new, mode=0o755)
            continue
        # A copy of the skill as it ships holds nothing of the user's.
        is_ours = old is not None and digest(old) in (
            ours.get(name),
            digest(shipped.get(name, b"")),
        )
        if old is not None and not is_ours:
            cause = "was edited" if name in ours else "differs from the file of this release"
            # Nothing may keep a right from being taken away.
            note = plan.keep_copy if new is None and can_write(name) else plan.conflict
            note(path, f"{path} {cause}.")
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
