"""Where a task stands between its start and its end, and what moves it on. No I/O.

A task's phase is saved before the step that it announces is taken. So the same call can go on
after a crash at any point:

*Opening.* The session's create has a saved key, under which GJC replays it and makes no second one.

*Sending.* The prompt has a saved reference, which GJC takes only once. It is sent again only if it
is known not to have arrived, or if repeating the reference is the way to find out.

*Following.* Nothing is sent but answers. A task can be left here, as at a question, and taken up.

*Asking.* The session is closed, and its question is kept here. An answer becomes the next prompt.

*Checking.* The agent has replied, and nothing is at work but our check, which can be run again.

*Paused.* Nothing is at work, and the prompt of the task's next turn is saved.

*Ending.* The result is saved, since it could not be read once the session is closed.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, StrEnum, auto


class Phase(StrEnum):
    NEW = "new"
    OPENING = "opening"
    READY = "ready"
    SENDING = "sending"
    FOLLOWING = "following"
    ASKING = "asking"
    CHECKING = "checking"
    PAUSED = "paused"
    ENDING = "ending"
    DONE = "done"


class Event(Enum):
    BEGUN = auto()
    OPENED = auto()
    UNDONE = auto()
    """The task could not be started, and nothing is left of the try."""
    LIMIT_REACHED = auto()
    GOING_OUT = auto()
    REFUSED = auto()
    TAKEN = auto()
    QUESTION_KEPT = auto()
    REPLIED = auto()
    """The agent calls its work done, and that is still to be checked."""
    SET_ASIDE = auto()
    RESUMED = auto()
    NOTHING_SAVED = auto()
    """The session ended before its agent had done anything, and GJC kept no file of it."""
    OVER = auto()
    CLEARED = auto()
    REOPENED = auto()
    """The caller has come back for more clearing up than the first call asked for."""


TRANSITIONS: Mapping[tuple[Phase, Event], Phase] = {
    (Phase.NEW, Event.BEGUN): Phase.OPENING,
    (Phase.OPENING, Event.OPENED): Phase.READY,
    (Phase.OPENING, Event.UNDONE): Phase.NEW,
    (Phase.READY, Event.GOING_OUT): Phase.SENDING,
    (Phase.READY, Event.LIMIT_REACHED): Phase.ENDING,
    (Phase.READY, Event.UNDONE): Phase.NEW,
    (Phase.READY, Event.SET_ASIDE): Phase.PAUSED,
    (Phase.SENDING, Event.GOING_OUT): Phase.SENDING,
    (Phase.SENDING, Event.REFUSED): Phase.READY,
    (Phase.SENDING, Event.TAKEN): Phase.FOLLOWING,
    (Phase.SENDING, Event.SET_ASIDE): Phase.PAUSED,
    (Phase.SENDING, Event.NOTHING_SAVED): Phase.OPENING,
    (Phase.FOLLOWING, Event.QUESTION_KEPT): Phase.ASKING,
    (Phase.FOLLOWING, Event.SET_ASIDE): Phase.PAUSED,
    (Phase.FOLLOWING, Event.OVER): Phase.ENDING,
    (Phase.FOLLOWING, Event.REPLIED): Phase.CHECKING,
    (Phase.CHECKING, Event.SET_ASIDE): Phase.PAUSED,
    (Phase.CHECKING, Event.OVER): Phase.ENDING,
    (Phase.ASKING, Event.SET_ASIDE): Phase.PAUSED,
    (Phase.PAUSED, Event.SET_ASIDE): Phase.PAUSED,
    (Phase.PAUSED, Event.RESUMED): Phase.READY,
    (Phase.PAUSED, Event.NOTHING_SAVED): Phase.OPENING,
    (Phase.PAUSED, Event.LIMIT_REACHED): Phase.ENDING,
    (Phase.ENDING, Event.CLEARED): Phase.DONE,
    (Phase.DONE, Event.REOPENED): Phase.ENDING,
    (Phase.DONE, Event.SET_ASIDE): Phase.PAUSED,
}

BEFORE_SENDING = frozenset({Phase.NEW, Phase.OPENING, Phase.READY})

AT_WORK = frozenset({Phase.SENDING, Phase.FOLLOWING})
"""The agent may be at work, so somebody must keep its limits."""
