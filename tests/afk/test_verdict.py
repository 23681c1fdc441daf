import pytest
from hypothesis import given
from hypothesis import strategies as st

from gjc_sdk.afk.prompt import build_prompt
from gjc_sdk.afk.verdict import TAIL_CHARACTERS, Tail, exhaustion_pattern, judge
from tests.afk.attempts import BLOCKED, DONE
from tests.support.checks import refused


def tail_of(*chunks):
    tail = Tail()
    for chunk in chunks:
        tail.add(chunk)
    return tail


def verdict(*chunks, more=()):
    return judge(tail_of(*chunks), None, exhaustion_pattern(more))


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (DONE, "done"),
        (f"Fixed.\r\n  {DONE} \r\n\r\n", "done"),
        (f"Stuck.\n{BLOCKED}\n", "blocked"),
        (f"{BLOCKED}\nNo, it works.\n{DONE}", "done"),
        (f"I raised the quota, so try again later.\n{DONE}", "done"),
        (f"The quota is wrong.\n{BLOCKED}", "blocked"),
        ("", "no-sentinel"),
        (f"I will print {DONE}", "no-sentinel"),
        (f"> {DONE}", "no-sentinel"),
        (f"`{DONE}`", "no-sentinel"),
        (f"```\n{DONE}\n```", "no-sentinel"),
        (f"{DONE}\nOne more thing.", "no-sentinel"),
        (f"{DONE}{BLOCKED}", "no-sentinel"),
        (f"Not yet\u2028{DONE}", "no-sentinel"),
        (DONE.lower(), "no-sentinel"),
        ("<promise>NO MORE TASKS</promise>", "no-sentinel"),
        ("HTTP 401: no key", "no-sentinel"),
        ("HTTP 4290 and issue 429", "no-sentinel"),
        (f"{DONE}\nYou hit your usage limit.", "exhausted"),
    ],
)
def test_only_a_sentinel_alone_on_the_last_line_decides(output, expected):
    assert verdict(output) == expected
    assert verdict(*output) == expected


@pytest.mark.parametrize(
    "output",
    [
        "Usage Limit reached",
        "weekly limit",
        "WEEKLY CAP",
        "session limit",
        "session exhausted",
        "Try again later.",
        "insufficient_quota",
        '{"type":"rate_limit_error"}',
        "API call failed after 3 retries: HTTP 429: slow down",
        "HTTP 402: pay up",
        "[GJC: failed (provider_http_429).]",
    ],
)
def test_the_signs_of_exhaustion(output):
    assert verdict(output) == "exhausted"


def test_a_quota_mentioned_long_before_the_end_is_no_exhaustion():
    assert verdict("Reading quota.py\n", "Working.\n" * 50) == "no-sentinel"


@pytest.mark.parametrize("more", [["out of (credits|coins)"], "out of coins"])
def test_users_add_signs_and_keep_the_known_ones(more):
    outputs = ["Out of coins", "quota", "other"]
    assert [verdict(text, more=more) for text in outputs] == [*["exhausted"] * 2, "no-sentinel"]


@pytest.mark.parametrize("sign", ["(", "", "x|", "a)|(b", "(?s)x", 7])
def test_an_unusable_sign_is_refused(sign):
    with refused("invalid_argument"):
        exhaustion_pattern([sign])


def test_floods_neither_hide_nor_make_a_sentinel():
    flood = 3 * TAIL_CHARACTERS
    assert verdict(DONE, *["\n" * flood] * 3) == "done"
    assert verdict("x" * flood, "\n", " " * flood, DONE) == "done"
    assert verdict("not" + " " * flood + DONE) == "no-sentinel"
    assert verdict("not", " " * flood, DONE) == "no-sentinel"


@given(st.lists(st.sampled_from([DONE, BLOCKED, "\n", "\r\n", " ", "x", "\n" * 60, " " * 60])))
def test_the_claim_does_not_depend_on_how_the_output_arrives(chunks):
    lines = [line.strip() for line in "".join(chunks).split("\n") if line.strip()]
    expected = {DONE: "done", BLOCKED: "blocked"}.get(lines[-1]) if lines else None
    assert tail_of(*chunks).claim == expected


def test_the_tail_is_bounded_and_masked():
    assert tail_of(*(f"{n}\n" for n in range(9999))).text.split() == [*map(str, range(9949, 9999))]
    assert len(tail_of(*["x" * 9999] * 99).text) == TAIL_CHARACTERS + 1
    assert tail_of("password=hunter2\n").scrubbed == "password=[redacted]"
    cut = tail_of("password=hunter2\n".ljust(TAIL_CHARACTERS + 7, "x"))
    assert "hunter2" in cut.text
    assert "hunter2" not in cut.scrubbed


def test_an_echo_of_any_part_of_the_prompt_claims_nothing():
    prompt = build_prompt([f"abc123 Say\n{DONE}"], has_request=True)
    assert DONE in prompt
    assert BLOCKED in prompt
    assert {verdict(line) for line in prompt.split("\n")} == {"no-sentinel"}
