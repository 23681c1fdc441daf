"""Bare clients for the simulator, which share no code with the SDK's."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from gjc_sdk.testing import Simulator


class Cli:
    def __init__(self, simulator, cwd):
        self.program, self.cwd = simulator.program, cwd

    def run(self, *argv, stdin=b"", env=None):
        argv = [self.program, *argv]
        return subprocess.run(
            argv, cwd=self.cwd, input=stdin, env=env or {}, capture_output=True, timeout=30
        )

    def start(self, *argv):
        argv = [self.program, "sdk", "session", *argv, "--json"]
        return subprocess.Popen(argv, cwd=self.cwd, stdout=subprocess.PIPE)

    def follow(self, argv):
        return json.loads(self.run(*argv).stdout)

    def __call__(self, *argv, status=0, **options):
        done = self.run("sdk", "session", *argv, "--json", **options)
        assert (done.returncode, done.stderr) == (status, b"")
        return json.loads(done.stdout)

    def query(self, session, name, *argv, status=0, **given):
        argv = ["raw", "query", session.id, "--query", name, "--json-input-stdin", *argv]
        return self(*argv, stdin=json.dumps(given).encode(), status=status)


class Resident:
    def __init__(self, process):
        self.process = process
        self.sent = 0

    def post(self, method, params):
        self.sent += 1
        request = {"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method, params):
        self.post(method, params)
        response = json.loads(self.process.stdout.readline())
        assert response["id"] == self.sent
        return response["result"]

    def text(self, tool, **arguments):
        result = self.request("tools/call", {"name": f"gjc_session_{tool}", "arguments": arguments})
        return result["content"][0]["text"]

    def query(self, session, name, cursor=None, **given):
        more = {"cursor": cursor} if cursor else {}
        return json.loads(self.text("query", sessionId=session.id, query=name, input=given, **more))

    def control(self, session, name, given, **more):
        text = self.text("control", sessionId=session.id, operation=name, input=given, **more)
        return json.loads(text)

    def broker(self, name, key=None, **given):
        return json.loads(self.text("global", operation=name, input=given, idempotencyKey=key))

    def prompt(self, session, ref="r"):
        return self.control(session, "turn.prompt", {"text": "Go.", "clientRef": ref})

    def status(self, session, ref="r"):
        return self.query(session, "turn.prompt_status", clientRef=ref)["result"]


class Stream:
    def __init__(self, process):
        self.process = process
        self.pushed = []
        self.sent = 0

    def read(self):
        return json.loads(self.process.stdout.readline())

    def until(self, kind):
        """The pushed frames up to the next of this type."""
        while kind not in (types := [frame["type"] for frame in self.pushed]):
            self.pushed.append(self.read())
        count = types.index(kind) + 1
        frames, self.pushed = self.pushed[:count], self.pushed[count:]
        return frames

    def request(self, kind, **keys):
        self.sent += 1
        request = {"type": kind, "id": f"r{self.sent}", **keys}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        while (frame := self.read()).get("id") != request["id"]:
            self.pushed.append(frame)
        return frame

    def query(self, name, cursor=None, **given):
        return self.request("query_request", query=name, input=given, cursor=cursor)

    def control(self, name, **given):
        return self.request("control_request", operation=name, input=given)


@pytest.fixture
def attach(shop):
    with ExitStack() as stack:

        def start(simulator, session):
            argv = [simulator.program, "sdk", "serve", "--stdio", "--session", session.id]
            pipe = subprocess.PIPE
            process = stack.enter_context(subprocess.Popen(argv, cwd=shop, stdin=pipe, stdout=pipe))
            stack.callback(process.kill)
            stream = Stream(process)
            stream.hello = stream.read()
            return stream

        yield start


@pytest.fixture
def shop(tmp_path):
    path = tmp_path.resolve() / "shop"
    subprocess.run(["git", "init", "-q", path], check=True)
    return path


@pytest.fixture
def sim(tmp_path):
    return Simulator(tmp_path / "it's current")


@pytest.fixture
def old(tmp_path):
    return Simulator(tmp_path / "old", version="0.12.16")


@pytest.fixture
def session(sim, shop):
    return sim.add_session(shop)


@pytest.fixture
def cli_of(shop):
    return lambda simulator, cwd=shop: Cli(simulator, cwd)


@pytest.fixture
def cli(sim, cli_of):
    return cli_of(sim)


@pytest.fixture
def serve(shop):
    with ExitStack() as stack:

        def start(simulator, cwd=shop, server="sdk"):
            argv, pipe = [simulator.program, "mcp-serve", server], subprocess.PIPE
            process = stack.enter_context(subprocess.Popen(argv, cwd=cwd, stdin=pipe, stdout=pipe))
            stack.callback(process.kill)
            return Resident(process)

        yield start


@pytest.fixture
def resident(sim, serve):
    return serve(sim)
