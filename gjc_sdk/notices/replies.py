"""Answering a recorded question by its id and the numbers that its notice showed."""

from __future__ import annotations

from collections.abc import Sequence

from gjc_sdk.client import AsyncClient
from gjc_sdk.core import Answer, Receipt
from gjc_sdk.errors import GjcError, UsageError
from gjc_sdk.notices.questions import Question, Questions
from gjc_sdk.tasks.answering import give_answer


def by_numbers(question: Question, numbers: Sequence[int]) -> Answer:
    """Choose options by their places in the notice, whatever their labels look like."""
    options = question.gate.options
    if not numbers or not all(1 <= number <= len(options) for number in numbers):
        message = f"Question {question.id} has {len(options)} options. Nothing was sent."
        raise UsageError("invalid_answer", message, certainty="not-applied")
    picked = (options[number - 1] for number in numbers)
    return Answer.choose(*(o.value if isinstance(o.value, str) else o.label for o in picked))


async def answer(
    client: AsyncClient, questions: Questions, question: Question, given: Answer
) -> Receipt:
    """Answer that very question, be it a live session's or one that a task has kept.

    `client` is that of the question's repository, and its approver gives the consent.
    """
    if question.answered:
        message = f"Question {question.id} has been answered already. Nothing was sent."
        raise GjcError("gate_not_pending", message, certainty="not-applied")
    receipt = await give_answer(client, question.session_id, question.gate, given)
    if receipt.applied.get():
        questions.note_answer(question.session_id, question.gate.id)
    return receipt
