"""Answering a question by the numbers that its notice showed."""

from __future__ import annotations

from collections.abc import Sequence

from gjc_sdk.core import Answer
from gjc_sdk.errors import UsageError
from gjc_sdk.notices.questions import Question


def by_numbers(question: Question, numbers: Sequence[int]) -> Answer:
    """Choose options by their places in the notice, whatever their labels look like."""
    options = question.gate.options
    if not numbers or not all(1 <= number <= len(options) for number in numbers):
        message = f"Question {question.id} has {len(options)} options. Nothing was sent."
        raise UsageError("invalid_answer", message, certainty="not-applied")
    picked = (options[number - 1] for number in numbers)
    return Answer.choose(*(o.value if isinstance(o.value, str) else o.label for o in picked))
