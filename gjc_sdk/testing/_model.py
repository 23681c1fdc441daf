"""A scripted language model on loopback, so that a real agent can be tested for free."""

import json
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from os import PathLike
from pathlib import Path
from typing import Any, Self

_PIECES_A_SECOND = 20

# What GJC would otherwise look for: local model servers, updates and language servers.
_GJC_SETTINGS = {
    "modelRoles": {"default": "scripted/scripted"},
    "disabledProviders": [
        "ollama",
        "opencodex",
        "llama.cpp",
        "lm-studio",
        "vllm",
        "omlx",
        "sglang",
    ],
    "startup": {"checkUpdate": False},
    "marketplace": {"autoUpdate": "off"},
    "starReminder": {"enabled": False},
    "notifications": {"enabled": False},
    "lsp": {"enabled": False},
    "tools": {"discoveryMode": "off"},  # Or a script could not call the rarer tools.
    "retry": {"enabled": False, "requestMaxRetries": 0, "streamMaxRetries": 0},
}


@dataclass(frozen=True)
class Say:
    """A step: reply with text, which ends the agent's run.

    Attributes:
        text: The reply.
        seconds: How long the reply takes to stream.
    """

    text: str
    _: KW_ONLY
    seconds: float = 0.0


@dataclass(frozen=True)
class UseTool:
    """A step: call one of the agent's tools."""

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Refuse:
    """A step: fail the request with this HTTP status and message."""

    status: int
    message: str = "The scripted model refuses."


@dataclass(frozen=True)
class ModelRequest:
    """One request that the model received.

    Attributes:
        body: The request as OpenAI's chat completions API has it.
    """

    body: Mapping[str, Any]

    def said_by(self, role: str) -> list[str]:
        """Return the text of every message with this role, oldest first."""
        return [_text(message) for message in self.body["messages"] if message["role"] == role]

    @property
    def prompt(self) -> str:
        """The newest message from the user."""
        return next(reversed(self.said_by("user")), "")

    @property
    def results(self) -> list[str]:
        """What each tool call has returned since the newest message from the user."""
        found: list[str] = []
        for message in self.body["messages"]:
            if message["role"] == "user":
                found.clear()
            elif message["role"] == "tool":
                found.append(_text(message))
        return found

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool["function"]["name"] for tool in self.body.get("tools") or ()]


Step = Say | UseTool | Refuse
Script = Callable[[ModelRequest], Step] | Sequence[Step | Callable[[ModelRequest], Step]]


class ScriptedModel:
    """An OpenAI-compatible model on loopback. It serves while its `with` block lasts.

    Every reply claims 1,000 input tokens and 20 output tokens.

    Args:
        script: A function from a request to a step, or a list of steps and such functions. Each
            prompt goes through a list from its start, one step for each tool result, and gets
            "done" past its end. A side request, such as one for a title, gets "done" too.

    Attributes:
        script: The script. It can be replaced while the model serves.
        requests: Every request so far, oldest first.
        url: The base URL to give an agent.
    """

    def __init__(self, script: Script = ()) -> None:
        self.script = script
        self.requests: list[ModelRequest] = []
        self._server = _Server(self._answer)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def configure_gjc(self, agent_dir: str | PathLike[str]) -> None:
        """Make a new agent directory in which GJC uses this model and looks for nothing else.

        GJC gets the models `scripted/scripted` and `scripted/other`, and the profile
        `gajae-code/other`, which chooses the second. A reply costs 0.00106.

        Raises:
            FileExistsError: The directory already has GJC's settings.
        """
        prices = {"input": 1, "output": 3, "cacheRead": 0, "cacheWrite": 0}
        traits = {"contextWindow": 1_000_000, "maxTokens": 200_000, "input": ["text", "image"]}
        models = [
            {"id": name, "name": name, "cost": prices, "reasoning": name == "other", **traits}
            for name in ("scripted", "other")
        ]
        provider = {"baseUrl": self.url, "api": "openai-completions", "apiKey": "none"}
        mapping = {"default": "scripted/other"}
        profiles = {"other": {"required_providers": ["scripted"], "model_mapping": mapping}}
        files = {
            "config.yml": _GJC_SETTINGS,
            "models.yml": {
                "providers": {"scripted": {**provider, "models": models}},
                "profiles": profiles,
            },
        }
        Path(agent_dir).mkdir(parents=True, exist_ok=True, mode=0o700)
        for name, settings in files.items():
            with Path(agent_dir, name).open("x", encoding="utf-8") as file:
                json.dump(settings, file, indent=2)  # JSON is YAML too.

    def _answer(self, request: ModelRequest) -> Step:
        self.requests.append(request)
        script, done = self.script, len(request.results)
        if not (request.body.get("stream") or request.tools):
            return Say("done")
        if callable(script):
            return script(request)
        step = script[done] if done < len(script) else Say("done")
        return step(request) if callable(step) else step


class _Server(ThreadingHTTPServer):
    def __init__(self, answer: Callable[[ModelRequest], Step]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer
        self.closing = threading.Event()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # An agent hangs up when its turn is aborted.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        self._whole(404, {})

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/chat/completions":
            self._whole(404, {})
            return
        request = ModelRequest(json.loads(data))
        step = self.server.answer(request)
        if isinstance(step, Refuse):
            self._whole(step.status, {"error": {"message": step.message}})
        elif request.body.get("stream"):
            self._stream(step, len(request.said_by("tool")))
        elif isinstance(step, UseTool):
            message, _ = next(_deltas(step, len(request.said_by("tool"))))
            self._whole(200, _completion("chat.completion", "tool_calls", message=message))
        else:
            message = {"role": "assistant", "content": step.text}
            self._whole(200, _completion("chat.completion", "stop", message=message))

    def _stream(self, step: Say | UseTool, number: int) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for delta, pause in _deltas(step, number):
            self._event(_completion("chat.completion.chunk", None, delta=delta))
            if self.server.closing.wait(pause):
                return
        reason = "stop" if isinstance(step, Say) else "tool_calls"
        self._event(_completion("chat.completion.chunk", reason, delta={}))
        self.wfile.write(b"data: [DONE]\n\n")

    def _event(self, chunk: object) -> None:
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def _whole(self, status: int, body: object) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        """Say nothing."""


def _deltas(step: Say | UseTool, number: int) -> Iterator[tuple[dict[str, Any], float]]:
    """Split a step into the pieces to stream, each with the pause after it."""
    if isinstance(step, UseTool):
        function = {"name": step.tool, "arguments": json.dumps(dict(step.arguments))}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        yield {"role": "assistant", "tool_calls": [call]}, 0.0
        return
    size = len(step.text)
    count = max(1, min(size, round(step.seconds * _PIECES_A_SECOND)))
    for index in range(count):
        piece = step.text[size * index // count : size * (index + 1) // count]
        yield {"role": "assistant", "content": piece}, step.seconds / count


def _completion(kind: str, reason: str | None, **part: object) -> dict[str, Any]:
    choice = {"index": 0, "finish_reason": reason, **part}
    usage = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}
    whole = {"id": "x", "object": kind, "created": 0, "model": "scripted", "choices": [choice]}
    return whole | {"usage": usage} if reason else whole


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
