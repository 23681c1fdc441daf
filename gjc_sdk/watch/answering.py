"""The command with which a person answers a question."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from gjc_sdk.inspect.records import Gate
from gjc_sdk.transport.program import Program

MAX_ID_LENGTH = 256


def reach_options(program: Program, transport: str) -> list[str]:
    """Return the options by which another command reaches the GJC that this client does."""
    options = ["--repo", str(program.cwd), "--transport", transport]
    path, *prefix = program.argv()
    usual = shutil.which("gjc")
    # `--gjc` takes one path, so a longer argv prefix cannot be spelled.
    if not prefix and (usual is None or Path(usual).absolute() != Path(path)):
        options += ["--gjc", path]
    if program.agent_dir is not None:
        options += ["--agent-dir", str(program.agent_dir)]
    return options


def answer_command(session_id: str, gate: Gate, reach: list[str]) -> str | None:
    """Spell the command for a shell, unless the gate's id could not be pasted into one."""
    if len(gate.id) > MAX_ID_LENGTH or not gate.id.isprintable():
        return None
    how = ["--choose", "OPTION"] if gate.options else ["--text"]
    options, ids = [*reach, "--allow", "workflow.gate_answer", *how], [session_id, gate.id]
    words = [*options, "--", *ids] if gate.id.startswith("-") else [*ids, *options]
    return shlex.join(["gjc-sdk", "answer", *words])
