"""The agent's loop in a session that has a model: call it, run its tools, remind it, and end."""

from __future__ import annotations

import http.client
from contextlib import closing, suppress

from . import goals, jobs, messages, models, steps, tools, turns
from .codec import decode, encode, now
from .playing import OverError
from .session import TRANSCRIPT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .playing import Run
    from .session import Session

    Json = dict[str, Any]

_REMINDERS = 3
_SYSTEM_PROMPT = "You are a simulated coding agent."


class Agent:
    """Plays one turn."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._reminded = 0

    def play(self) -> None:
        with suppress(OverError):
            try:
                while self._call_model():
                    pass
            except OverError:
                raise
            except Exception as error:  # noqa: BLE001
                # An unreachable model fails the turn. So must a bug, or it would pass for a hang.
                self._fail({"error": f"Connection error: {error!r}"})

    def _fail(self, play: Json) -> None:
        with self._run.step() as session:
            said = session.data["turn"].get("said", "")
            steps.end_message(session, said, stop=messages.stop_of(play))
            turns.end(session, play, "", now())

    def _call_model(self) -> bool:
        """Make one call and act on the answer. Return whether the turn goes on."""
        with self._run.step() as session:
            request = _request(session)
        url = models.provider(session.agent_dir)["baseUrl"]
        port = int(url.rpartition(":")[2].removesuffix("/v1"))
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/v1/chat/completions", encode(request), headers)
            with connection.getresponse() as response:
                if response.status != 200:
                    error = decode(response.read())["error"]["message"]
                    self._fail({"error": error, "http_status": response.status})
                    return False
                text, calls, usage = self._read(response)
        with self._run.step() as session:
            prices = (models.find(session.agent_dir, request["model"]) or {})["cost"]
            tokens = [usage["prompt_tokens"], usage["completion_tokens"]]
            cost = [tokens[0] * prices["input"] / 1e6, tokens[1] * prices["output"] / 1e6]
            steps.end_message(session, text, calls=calls, used=tokens + cost)
            goals.spend(session, sum(tokens))
            if not calls:
                return self._goes_on(session, text)
        for call in calls:
            tools.use(self._run, call)
        with self._run.step() as session:
            turns.hear_steers(session)
        return True

    def _read(self, response: http.client.HTTPResponse) -> tuple[str, list[Json], Json]:
        text, calls, usage = "", [], None
        for line in response:
            if not line.startswith(b"data: {"):
                continue
            chunk = decode(line.removeprefix(b"data: "))
            delta, usage = chunk["choices"][0]["delta"], chunk.get("usage", usage)
            if piece := delta.get("content"):
                text += piece
                with self._run.step() as session:
                    steps.speak(session, piece)
            for call in delta.get("tool_calls", ()):
                function = call["function"]
                block = {"type": "toolCall", "id": call["id"], "name": function["name"]}
                calls.append(block | {"arguments": decode(function["arguments"])})
        if usage is None:
            raise ConnectionError("the model's reply broke off")
        return text, calls, usage

    def _goes_on(self, session: Session, reply: str) -> bool:
        """The model has stopped. Give it what waits for it, or else end the turn."""
        if turns.hear_steers(session) or turns.join_follow_up(session):
            return True
        left = tools.open_todos(session)
        if left and self._reminded < _REMINDERS and not goals.is_active(session):
            self._reminded += 1
            words = [f"You stopped with {len(left)} incomplete todo item(s):", *left]
            steps.remind(session, "\n".join(["<system-reminder>", *words, "</system-reminder>"]))
            return True
        turns.end(session, {"reason": "end_turn"}, reply, now())
        return False


def _request(session: Session) -> Json:
    reminders: dict[str | None, list[Json]] = {}
    for row in session.items(messages.REMINDERS):
        reminders.setdefault(row["after"], []).append(_from_user(row["text"]))
    said = [{"role": "system", "content": _SYSTEM_PROMPT}, *reminders.get(None, ())]
    for entry in session.items(TRANSCRIPT):
        said += [*_as_sent(session, entry), *reminders.get(entry["id"], ())]
    offered = [
        {"type": "function", "function": {"name": name}} for name in jobs.active_tools(session)
    ]
    request = {"model": session.model, "messages": said, "stream": True, "tools": offered}
    reasons = (models.find(session.agent_dir, session.model) or {}).get("reasoning")
    level = session.data.get("thinking")
    return request | ({"reasoning_effort": level} if reasons and level not in (None, "off") else {})


def _as_sent(session: Session, entry: Json) -> list[Json]:
    if entry["role"] == "user":
        message = _from_user(entry["body"])
        for image in messages.images(session, entry["id"]):
            url = f"data:{image['mimeType']};base64,{image.get('data')}"
            message["content"].append({"type": "image_url", "image_url": {"url": url}})
        return [message]
    if entry["role"] == "toolResult":
        return [{"role": "tool", "tool_call_id": entry["toolCallId"], "content": entry["body"]}]
    message = {"role": "assistant", "content": entry["body"] or None}
    for block in entry["content"]:
        if block["type"] == "toolCall":
            function = {"name": block["name"], "arguments": encode(block["arguments"]).decode()}
            call = {"id": block["id"], "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
    return [message] if entry["content"] else []


def _from_user(text: str) -> Json:
    return {"role": "user", "content": [{"type": "text", "text": text}]}
