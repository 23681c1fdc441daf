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
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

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


@dataclass
class Say:
    """A step: end the run with this text."""

    text: str


@dataclass
class Call:
    """A step: call one tool."""

    tool: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Status:
    """A step: fail the request with this HTTP status."""

    code: int
    message: str = "The scripted model refuses."


@dataclass
class Request:
    """One request that the model received."""

    body: dict

    def said_by(self, role):
        return [_text(m.get("content")) for m in self.body["messages"] if m["role"] == role]

    @property
    def prompt(self):
        """The system and user messages, as one text."""
        return "\n".join(self.said_by("system") + self.said_by("user"))

    @property
    def results(self):
        """What each tool call of this run has returned so far."""
        return self.said_by("tool")

    @property
    def tools(self):
        """The names of the tools on offer."""
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


class Model:
    """An OpenAI-compatible model on loopback, serving while its `with` block lasts.

    The script is a function from a `Request` to a step, or a list of steps and such functions.
    Every run of Hermes goes through a list from its start, one step for each tool result, and
    gets "done" past its end. Side requests, such as a summary, get "done" and use no step.
    """

    def __init__(self, script=()):
        self.script = script
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def turns(self):
        """The requests that were turns of an agent, without the side requests."""
        return [request for request in self.requests if request.body.get("stream")]

    @property
    def runs(self):
        """The first request of each run."""
        return [request for request in self.turns if not request.results]

    def answer(self, request):
        self.requests.append(request)
        step = self.script
        if not request.body.get("stream"):
            return Say("done")
        if not callable(step):
            done = len(request.results)
            step = step[done] if done < len(step) else Say("done")
        return step(request) if callable(step) else step


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(404, "application/json", "{}")

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/chat/completions":
            return self.do_GET()
        request = Request(json.loads(data))
        step = self.server.model.answer(request)
        if isinstance(step, Status):
            failure = json.dumps({"error": {"message": step.message}})
            return self._send(step.code, "application/json", failure)
        if not request.body.get("stream"):
            whole = _completion("chat.completion", "message", step, request)
            return self._send(200, "application/json", whole)
        chunk = _completion("chat.completion.chunk", "delta", step, request)
        return self._send(200, "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n")

    def _send(self, status, kind, text):
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _completion(kind, key, step, request):
    if isinstance(step, Say):
        reason, message = "stop", {"content": step.text}
    else:
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        call = {"index": 0, "id": f"c{len(request.results)}", "type": "function"}
        reason = "tool_calls"
        message = {"content": None, "tool_calls": [call | {"function": function}]}
    choice = {"index": 0, "finish_reason": reason, key: {"role": "assistant", **message}}
    return json.dumps(
        {"id": "x", "object": kind, "created": 0, "model": "scripted", "choices": [choice]}
    )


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
    def gateway(self, port):
        """Run the gateway for the length of the block, which starts once it is ready at `port`."""
        output = self.user_home / "gateway.out"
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
            journal = self.home / "logs/gateway.log"
            while not (_listens(port) and "Press Ctrl+C to stop" in journal.read_text()):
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


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
