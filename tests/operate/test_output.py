"""A reply becomes typed data only if it fits exactly."""

import dataclasses
import enum
from typing import Literal

import attrs
import pytest

from gjc_sdk.runner.output import OutputShape
from tests.support.checks import refused


class Kind(enum.Enum):
    VAT = "vat"


@dataclasses.dataclass
class Rule:
    kind: Kind
    rate: float
    scope: Literal["all", "food"] = "all"
    note: str | None = None


@attrs.frozen
class Rules:
    rules: tuple[Rule, ...]
    count: int = attrs.field(default=0, validator=attrs.validators.ge(0))


def typed(reply, wanted=Rules):
    output = OutputShape(wanted)
    return output.build(output.read(reply))


@pytest.mark.parametrize(
    "form",
    [
        "%s",
        " %s\n",
        "Here:\n```json\n%s\n```\n",
        "```\r\n%s\r\n```",
        "All twelve tests pass.\r\n\r\n%s",
        "All twelve tests pass. %s",
        'It was: {"rules": []}. Now it is: %s',
        "The result:\n\n    %s",
        'The old file says:\n```json\n{"rules": []}\n```\n[See above] Now:\n%s',
        "I ran:\n```sh\nmake\n```\n```json\n%s\n```",
    ],
)
def test_the_value_that_ends_the_reply_is_the_data(form):
    reply = form % '{"rules": [{"kind": "vat", "rate": 1}]}'

    assert typed(reply) == Rules((Rule(Kind.VAT, 1.0),))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ('I would have said {"rules": []}', "not JSON"),
        ('It was:\n> {"rules": []}', "not JSON"),
        ('{"old": {"rules": []}', "not JSON"),
        ('{"old":\n  {"rules": []}', "not JSON"),
        ('{"rules": [], "rules": []}', "a key twice"),
        ('{"rules": [], "extra": 1}', "'extra'"),
        ('{"rules": [], "count": "3"}', r"\$\.count"),
        ('{"rules": [], "count": true}', r"\$\.count"),
        ('{"rules": [], "count": -1}', "must be >= 0"),
        ('{"rules": [{"kind": "vat", "rate": NaN}]}', "NaN"),
        ('{"rules": [{"kind": "toll", "rate": 1}]}', r"\$\.rules\[0\]\.kind"),
        ("{}", "'rules' is a required"),
        ('It was:\n```\n{"rules": []}\n```\nToday I could not tell.', "not JSON"),
        ('[\n{"rules": []},\n{"rules": []}', "not JSON"),
        ("", "not JSON"),
    ],
)
def test_nothing_is_guessed_or_mended(reply, cause):
    with pytest.raises(ValueError, match=cause):
        typed(reply)


def test_a_json_schema_gives_plain_data():
    assert typed("[1, 2]", {"type": "array", "items": {"type": "integer"}}) == [1, 2]


@pytest.mark.parametrize("wanted", [int, "Rules", {"type": "nonsense"}])
def test_an_unusable_output_is_refused_at_once(wanted):
    with refused("invalid_argument"):
        OutputShape(wanted)
