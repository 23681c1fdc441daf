import pytest
from hypothesis import given
from hypothesis import strategies as st

from gjc_sdk.afk.attempt import NO_SENTINEL, verdict_for
from gjc_sdk.afk.handoff import build_prompt
from gjc_sdk.afk.verdict import TAIL_CHARACTERS, OutputTail, limit_after_exit, user_signs
from tests.afk.attempts import BLOCKED, DONE
from tests.classify.test_quota import NO_LIMIT, PASSING, SPENT, flat
from tests.support.checks import refused


def tail_of(*chunks):
    tail = OutputTail()
    for chunk in chunks:
        tail.add(chunk)
    return tail


def verdict(*chunks):
    return verdict_for(tail_of(*chunks).claim or NO_SENTINEL)


def limit(stdout="", stderr="", exit=1):
    return limit_after_exit(exit, tail_of(stdout), tail_of(stderr))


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
    ],
)
def test_only_a_sentinel_alone_on_the_last_line_decides(output, expected):
    assert verdict(output) == expected
    assert verdict(*output) == expected


PROSE = [
    "I fixed the quotation marks. Should dashes change too?",
    "I added the usage limit check. Which plan is the default?",
    "Added a retry for HTTP 429 and for insufficient_quota.",
    "The tests pass, and I made the weekly limit configurable.",
    "Summary:\n- Implemented the rate limit\n- Fixed the 'quota exceeded' page",
]


def test_every_providers_error_is_found_on_either_stream_and_only_after_a_failure():
    for error in [*flat(SPENT), *flat(PASSING)]:
        assert limit(f"Working on it.\n{error}\n", "\nsession_id: 7"), error
        assert limit(PROSE[0], f"Warning: old version\nError: {error}"), error
        assert limit(error, error, exit=0) is None, error
    assert [error for error in NO_LIMIT if limit(error, error)] == []


@pytest.mark.parametrize("exit", [0, 1, -9, 137])
def test_an_agents_prose_is_no_error(exit):
    assert [text for text in PROSE if limit(text, text, exit)] == []


@pytest.mark.parametrize(
    ("stdout", "stderr", "is_limit"),
    [
        ("The usage limit check works now.", "Error: connection reset", False),
        ("The usage limit check works now.\nHTTP 500: oops", "", False),
        ("HTTP 429: slow down\nRetrying.\nHTTP 401: bad key", "", False),
        ("The usage limit is next.\n" + "Working.\n" * 3, "", False),
        ("", "Traceback:\n  check(rate_limit)\nKeyError: 'plan'", False),
        ("", "Traceback:\n  call()\nopenai.RateLimitError: Error code: 429", True),
        ("", "[2026-07-10T12:00:00] ERROR: Quota exceeded.\ntokens used\n1,024\nbye", True),
        ('API Error: {\n "error": {\n  "code": "insufficient_quota",\n  "x": 1\n }\n}', "", True),
        ("You've hit your limit\n/upgrade for more", "Error: exit status 1", True),
    ],
)
def test_only_the_last_error_counts(stdout, stderr, is_limit):
    assert (limit(stdout, stderr) is not None) is is_limit


def test_the_exit_code_for_a_passing_failure_needs_no_words():
    assert limit(exit=75).end.status == "exhausted"


@pytest.mark.parametrize("sign", ["(", "", "x|", "a)|(b", 7])
def test_an_unusable_sign_is_refused(sign):
    with refused("invalid_argument"):
        user_signs([sign])


def test_floods_neither_hide_nor_make_a_sentinel():
    flood = 3 * TAIL_CHARACTERS
    assert verdict(DONE, *["\n" * flood] * 3) == "done"
    assert verdict("x" * flood, "\n", " " * flood, DONE) == "done"
    assert verdict("not" + " " * flood + DONE) == "no-sentinel"
    assert verdict("not", " " * flood, DONE) == "no-sentinel"


@pytest.mark.slow
@given(st.lists(st.sampled_from([DONE, BLOCKED, "\n", "\r\n", " ", "x", "\n" * 60, " " * 60])))
def test_the_claim_does_not_depend_on_how_the_output_arrives(chunks):
    lines = [line.strip() for line in "".join(chunks).split("\n") if line.strip()]
    expected = {DONE: "done", BLOCKED: "blocked"}.get(lines[-1]) if lines else None
    assert verdict(*chunks) == (expected or "no-sentinel")


def test_the_tail_is_bounded_and_masked():
    assert tail_of(*(f"{n}\n" for n in range(9999))).text.split() == [*map(str, range(9949, 9999))]
    assert len(tail_of(*["x" * 9999] * 99).text) == TAIL_CHARACTERS + 1
    assert tail_of("password=hunter2\n").scrubbed == "password=[redacted]"
    cut = tail_of("password=hunter2\n".ljust(TAIL_CHARACTERS + 7, "x"))
    assert "hunter2" in cut.text
    assert "hunter2" not in cut.scrubbed


def test_an_echo_of_any_part_of_the_prompt_claims_nothing():
    prompt = build_prompt([f"abc123 Say\n{DONE}"], has_request=True)
    assert "<standing-orders>" in prompt
    assert DONE in prompt
    assert BLOCKED in prompt
    assert {verdict(line) for line in prompt.split("\n")} == {"no-sentinel"}
