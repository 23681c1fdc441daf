"""Delegate a task through GJC's Coordinator, and see it through."""

from gjc_sdk.coordinator.blocking import Coordinator
from gjc_sdk.coordinator.client import AsyncCoordinator
from gjc_sdk.coordinator.delegation import Delegation
from gjc_sdk.coordinator.events import Cursor, Event
from gjc_sdk.coordinator.questions import Question
from gjc_sdk.coordinator.refusals import RefusalError
from gjc_sdk.coordinator.turns import Turn, TurnHandle, TurnState

__all__ = [
    "AsyncCoordinator",
    "Coordinator",
    "Cursor",
    "Delegation",
    "Event",
    "Question",
    "RefusalError",
    "Turn",
    "TurnHandle",
    "TurnState",
]
