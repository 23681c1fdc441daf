"""Delegate a task through GJC's Coordinator, and see it through."""

from gjc_sdk.coordinator.blocking import Coordinator
from gjc_sdk.coordinator.client import AsyncCoordinator
from gjc_sdk.coordinator.delegating import OnEvent
from gjc_sdk.coordinator.delegation import Delegation
from gjc_sdk.coordinator.events import CoordinatorEvent, Cursor
from gjc_sdk.coordinator.reading import CoordinatorOverview, SessionState, StatusReport
from gjc_sdk.coordinator.refusals import RefusalError
from gjc_sdk.coordinator.sessions import Roster, SessionStatus
from gjc_sdk.coordinator.turns import CoordinatorTurn, TurnHandle, Workflow
from gjc_sdk.core import OnQuestion

__all__ = [
    "AsyncCoordinator",
    "Coordinator",
    "CoordinatorEvent",
    "CoordinatorOverview",
    "CoordinatorTurn",
    "Cursor",
    "Delegation",
    "OnEvent",
    "OnQuestion",
    "RefusalError",
    "Roster",
    "SessionState",
    "SessionStatus",
    "StatusReport",
    "TurnHandle",
    "Workflow",
]
