"""The tasks of a night of faults, and the model that plays each from its session's history."""

import re
import shlex
import time
from typing import NamedTuple

from gjc_sdk.testing import Refuse, Say, UseTool
from night.scene import IDENTITY

CALL_COST = 0.00106
REPAIR = "Your work has not passed its check."
KEPT_ANSWER = "You asked this, and your session was closed"
_QUESTION = {"id": "q", "question": "Go on?", "options": [{"label": "Yes"}, {"label": "No"}]}
_MEND = f"touch mended; git add mended; git {shlex.join(IDENTITY)} commit -qm Mend; echo Mended"


class Task(NamedTuple):
    """One that `spends` never ends by itself. One that is `checked` fails its first attempt."""

    name: str
    asks: bool
    spends: bool
    checked: bool
    seconds: float

    @classmethod
    def random(cls, name, chance):
        kind = chance.random()
        return cls(name, chance.random() < 0.15, kind < 0.25, kind > 0.8, chance.random())

    @property
    def prompt(self):
        return f"Do task {self.name}."

    @property
    def reply(self):
        return f"Reply of {self.name}."

    @property
    def cap(self):
        return round(CALL_COST * (1.5 + self.asks if self.spends else 50), 6)

    def table(self):
        check = {"check": "test -f mended"} if self.checked else {}
        return {"name": self.name, "prompt": self.prompt, "max_cost": self.cap, **check}


class Agents:
    """The model's script.

    Attributes:
        begun: The tasks that have reached the model.
        errors: The HTTP statuses with which it refuses the next requests.
    """

    def __init__(self, tasks, call_seconds):
        self.tasks, self.call_seconds = {task.name: task for task in tasks}, call_seconds
        self.begun, self.errors = set(), []

    def __call__(self, request):
        told, results = "\n".join(request.said_by("user")), "\n".join(request.said_by("tool"))
        task = self.tasks[re.search(r"Do task (\w+)\.", told)[1]]
        self.begun.add(task.name)
        if self.errors:
            return Refuse(self.errors.pop())
        if task.asks and "Yes" not in results and KEPT_ANSWER not in told:
            return UseTool("ask", {"questions": [_QUESTION]})
        if task.spends:
            time.sleep(self.call_seconds)
            return UseTool("bash", {"command": "true"})
        if REPAIR in told and "Mended" not in results:
            return UseTool("bash", {"command": _MEND})
        time.sleep(task.seconds)
        return Say(task.reply)
