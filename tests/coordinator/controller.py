"""A controller that sees one task through, and kills itself at a chosen step."""

import itertools
import logging
import os
import re
import signal
import sys

from gjc_sdk import AllowList, Answer
from gjc_sdk.coordinator import Coordinator

WRITE = re.compile("delegate_|submit_question_answer|stop_session")


def control(program, repo, folder, fatal_step):
    """A step is each reply to a write, each save, and each side of handling an event."""
    steps = itertools.count()

    def step(*_):
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_event(event):
        step()
        with (folder / "events").open("a") as log:
            print(event.seq, event.kind, file=log)
        step()

    log = logging.getLogger("gjc_sdk")
    log.setLevel(logging.DEBUG)
    log.addFilter(lambda record: WRITE.search(record.getMessage()) and step())
    sys.addaudithook(lambda name, _: name == "os.rename" and step())
    with Coordinator(repo, gjc=program, approver=AllowList("sessions", "questions")) as gjc:
        gjc.run(
            "Fix totals.",
            on_question=lambda question: Answer.choose("Yes"),
            on_event=on_event,
            save_to=folder / "task.json",
            stop=True,
        )
