"""Delegate a task through GJC's Coordinator, and see it through."""

from gjc_sdk.coordinator.blocking import Coordinator
from gjc_sdk.coordinator.client import AsyncCoordinator
from gjc_sdk.coordinator.delegation import Delegation, OnEvent, OnQuestion
from gjc_sdk.coordinator.events import CoordinatorEvent, Cursor
from gjc_sdk.coordinator.questions import Choice, Question
from gjc_sdk.coordinator.reading import CoordinatorOverview, SessionState, StatusReport
from gjc_sdk.coordinator.refusals import RefusalError
from gjc_sdk.coordinator.sessions import Roster, SessionStatus
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnHandle, TurnState, Workflow

Event = CoordinatorEvent
Turn = CoordinatorTurn

__all__ = [
    "AsyncCoordinator",
    "Choice",
    "Coordinator",
    "CoordinatorEvent",
    "CoordinatorOverview",
    "CoordinatorTurn",
    "Cursor",
    "Delegation",
    "Event",
    "OnEvent",
    "OnQuestion",
    "Question",
    "RefusalError",
    "Roster",
    "SessionState",
    "SessionStatus",
    "StatusReport",
    "Turn",
    "TurnHandle",
    "TurnState",
    "Workflow",
]
