"""Put a stage that release 095989e saved back into a repository and a simulated GJC.

Each folder under 095989e/ is one moment of that release's work for a user at /home/dev, copied just
before or just after it saved a file. So it is what a `kill -9` at that moment leaves. It holds:

    run.json, delegation.json    the caller's `save_to` file
    git/, state/                 what lay in the Git directory, and in the state directory
    commits.txt, worktrees.txt   `git fast-export --all` and `git worktree list --porcelain`
    simulator/                   GJC at that same moment

Lock files, most of the installed skills and the simulator's logs were left out, and the generated
secret was replaced. Never regenerate it.
"""

import hashlib
import json
import os
import re
import subprocess
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from gjc_sdk.testing import Simulator, Turn
from tests.support.repos import git

STORED = Path(__file__).with_name("095989e")
HOME = "/home/dev"
PROMPT = "List the tax rules."
GO_ON = "The model's quota ran out while you worked, and is back now. Go on with your task."
SCHEMA = {"type": "object", "properties": {"rate": {"type": "number"}}}


class Stage(NamedTuple):
    home: Path
    repo: Path
    sim: Simulator

    def stored(self, name):
        return json.loads((self.home / name).read_text())

    def writes(self, name):
        """The writes that took effect, those of the release included."""
        return [call for session in self.sim.sessions() for call in session.applied(name)]

    def prompts(self):
        return [call.input["text"] for call in self.writes("turn.prompt")]

    def live(self):
        return [session.id for session in self.sim.sessions() if session.row.get("live")]


def names(kind):
    return sorted(path.name for path in (STORED / kind).iterdir())


def restore(name, home):
    source, repo = STORED / name, home / "shop"
    _restore_repository(source, home, repo)
    sim = Simulator(home / "gjc")
    moves = dict(zip(_naming(HOME, source), _naming(str(home), source), strict=True))
    folders = {"git": "shop/.git", "simulator": "gjc"}

    def moved(text):
        return re.sub("|".join(moves), lambda found: moves[found[0]], text)

    for file in filter(Path.is_file, source.rglob("*")):
        top, *rest = file.relative_to(source).parts
        target = home / moved(str(Path(folders.get(top, top), *rest)))
        target.parent.mkdir(parents=True, exist_ok=True)
        data = file.read_bytes()
        # The others have offsets or pages, which a path of another length would spoil.
        is_text = file.suffix == ".json" or file.parent.name == "contexts"
        target.write_bytes(moved(data.decode()).encode() if is_text else data)
    sim.script(Turn("Listed."))
    return Stage(home, repo, sim)


def _restore_repository(source, home, repo):
    repo.mkdir(parents=True)
    git(repo, "init", "--quiet", "--template=", "--initial-branch=main")
    commits = (source / "commits.txt").read_bytes()
    subprocess.run(["git", "-C", repo, "fast-import", "--quiet"], input=commits, check=True)
    git(repo, "reset", "--quiet", "--hard")
    listed = (source / "worktrees.txt").read_text().replace(HOME, str(home))
    for path, branch in re.findall(r"worktree (.+)\n.+\nbranch refs/heads/(.+)", listed)[1:]:
        git(repo, "worktree", "add", "--quiet", path, branch)
    # Git keeps no times, and a task's worktree was made just after the task was saved.
    for task in source.glob("git/gjc-sdk/tasks/*/task.json"):
        made = datetime.fromisoformat(json.loads(task.read_text())["created_at"]).timestamp() + 0.1
        for file in repo.glob(".git/worktrees/*/*"):
            os.utime(file, (made, made))


def _digest(value):
    return hashlib.sha256(
        json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()
    ).hexdigest()


def _naming(home, source):
    """Yield a home, and each hash that the release derived from it, by the release's own rules."""
    repo = f"{home}/shop"
    yield home
    asked = (
        f"{PROMPT}\n\nWhen you are done, make your last message one JSON value and nothing else. "
        f"It must fit this JSON Schema:\n{json.dumps(SCHEMA)}"
    )
    yield _digest([repo, {"text": PROMPT}, None, "taxes", None, None, None])
    for session in source.glob("simulator/sessions/*"):
        yield _digest([repo, {"text": GO_ON}, session.stem, None, None, None, None])
        yield _digest([repo, {"text": asked}, session.stem, None, None, None, SCHEMA])
    for file in source.glob("delegation.json"):
        worktree = json.loads(file.read_text())["worktree"]
        arguments = {"task": PROMPT, "cwd": repo, "model": None, "mpreset": None}
        for tool in ("delegate_execute", "delegate_plan"):
            yield _digest([tool, arguments, worktree])
    yield _digest([f"{repo}/.gjc/state/coordinator-mcp", {"profile": None, "repo": None}])[:16]
    for watcher in ("default", "forward"):
        yield hashlib.sha256(f"{repo}/.git\0{watcher}".encode()).hexdigest()[:16]
