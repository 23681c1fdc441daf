"""What every part needs: a repository with a tasks file, and the command."""

import json
import os
import subprocess
import sys
import threading

from gjc_sdk.testing import Simulator

SDK = [sys.executable, "-m", "gjc_sdk"]
SETTINGS = {
    "GJC_SDK_ALLOW": "session.create,turn.prompt,session.close,workflow.gate_answer",
    "WAKEPY_FORCE_FAILURE": "1",
}
IDENTITY = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]


def make_repo(repo):
    repo.mkdir(parents=True)
    (repo / "README.md").write_text("A shop.\n")
    for words in (["init", "-q"], ["add", "."], [*IDENTITY, "commit", "-qm", "Start"]):
        subprocess.run(["git", *words], cwd=repo, check=True)


def write_tasks(file, tasks):
    lines = (["[[task]]", *(f"{k} = {json.dumps(v)}" for k, v in t.items())] for t in tasks)
    file.write_text("".join(f"{line}\n" for table in lines for line in table))


class Night:
    """A repository, a simulated GJC and a tasks file, in a scratch folder."""

    def __init__(self, folder, options, tasks):
        self.repo, self.file = folder / "shop", folder / "tasks.toml"
        self.log, self.state = folder / "stderr", folder / "state"
        self.sim = Simulator(folder / "gjc", version=options.gjc_version)
        self.run = [*SDK, "run", self.file, f"--parallel={options.slots}", "--json"]
        self.no_answers = threading.Lock()
        os.environ.update(
            SETTINGS,
            GJC_BIN=str(self.sim.program),
            GJC_CODING_AGENT_DIR=str(folder / "agent"),
            GIT_CONFIG_GLOBAL=os.devnull,
            XDG_CONFIG_HOME=str(folder),
            XDG_STATE_HOME=str(self.state),
        )
        make_repo(self.repo)
        write_tasks(self.file, tasks)

    def start(self):
        with self.log.open("a") as log:
            return subprocess.Popen(self.run, cwd=self.repo, stdout=subprocess.DEVNULL, stderr=log)

    def command(self, *words):
        return subprocess.run([*SDK, *words], cwd=self.repo, capture_output=True, text=True)
