"""The real Hermes in a scratch home, and a scripted model for it to talk to.

with Model([Call("terminal", {"command": "ls"}), Say("done")]) as model:
    done = Hermes(tmp_path, model).chat("List the files.")
assert "README.md" in model.turns[-1].results[0]
"""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from gjc_sdk.testing import Refuse, ScriptedModel, UseTool
from gjc_sdk.testing import Say as Say

# Only keeps a failure from hanging.
PATIENCE = 300

# Each switch after `agent` stops a download or a model call that no script expects.
_CONFIG = """\
model:
  provider: custom
  default: scripted
  base_url: {url}
  api_key: test-key
  context_length: 128000
agent: {{api_max_retries: 1}}
security: {{tirith_enabled: false, allow_lazy_installs: false}}
model_catalog: {{enabled: false}}
auxiliary: {{title_generation: {{enabled: false}}}}
lsp: {{enabled: false}}
"""


Call, Status = UseTool, Refuse


class Model(ScriptedModel):
    """The scripted model, with Hermes's side requests told apart from its turns."""

    @property
    def turns(self):
        """The requests that were turns of an agent, without the side requests."""
        return [r for r in self.requests if r.body.get("stream") or r.tools]

    @property
    def runs(self):
        """The first request of each run."""
        return [request for request in self.turns if not request.results]


def briefing(request):
    """The system and user messages of a request, as one text."""
    return "\n".join(request.said_by("system") + request.said_by("user"))


def require_loopback_only():
    """Hermes looks for other services by default, so it runs only where it can reach none."""
    others = [name for _, name in socket.if_nameindex() if name != "lo"]
    if others:
        raise RuntimeError(
            f"Hermes runs only where loopback is the only interface, and here are {others}. "
            "Run the tests through .ci/loopback-only."
        )


class Hermes:
    """The Hermes that HERMES_BIN names, with a new home under `root` that uses `model`.

    To have the code under test start it, give that code `program` and `env`.
    """

    def __init__(self, root, model):
        require_loopback_only()
        self.program = Path(os.environ["HERMES_BIN"])
        self.python = self.program.with_name("python")
        self.user_home = Path(root) / "user"
        self.home = self.user_home / ".hermes"
        self.config = self.home / "config.yaml"
        self.model_settings = _CONFIG.format(url=model.url)
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.user_home),
            "HERMES_HOME": str(self.home),
            "LANG": "C.UTF-8",
        }
        self.furnish(self.home)

    def furnish(self, home):
        """Make a home or a profile that uses the model and looks for no update."""
        home.mkdir(parents=True, exist_ok=True)
        (home / "config.yaml").write_text(self.model_settings)
        checked = {"ts": time.time(), "behind": 0, "rev": None, "ver": "0.19.0"}
        (home / ".update_check").write_text(json.dumps(checked))

    def run(self, *arguments, cwd=None, program=None):
        """Run `hermes`, or another program of its environment, to its end."""
        return subprocess.run(
            [program or self.program, *arguments],
            env=self.env,
            cwd=cwd or self.user_home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def chat(self, query, *options, cwd=None):
        """Make one unattended run."""
        return self.run("chat", "-Q", "--yolo", *options, f"--query={query}", cwd=cwd)

    @contextmanager
    def gateway(self, port=None):
        """Run the gateway for the length of the block, which starts once it is ready at `port`."""
        output, journal = self.user_home / "gateway.out", self.home / "logs/gateway.log"
        starts = _starts(journal)
        with output.open("wb") as log:
            process = subprocess.Popen(
                [self.program, "gateway", "run"],
                env=self.env,
                cwd=self.user_home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            give_up = time.monotonic() + PATIENCE
            # The port opens about a second before the gateway can run an event.
            while _starts(journal) == starts or not (port is None or _listens(port)):
                assert process.poll() is None, output.read_text()
                assert time.monotonic() < give_up, output.read_text()
                time.sleep(0.05)
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _starts(journal):
    return journal.read_text().count("Press Ctrl+C to stop") if journal.exists() else 0


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
