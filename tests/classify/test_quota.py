"""The wordings follow providers' own error messages, cut to what matters."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from gjc_sdk.classify.quota import is_limited, is_spent, resets_at

NOW = datetime(2026, 7, 10, 12, 0, tzinfo=UTC)
GOOGLE = (
    "You exceeded your current quota, please check your plan and billing details. For more "
    "information on this error, head to: https://ai.google.dev/gemini-api/docs/rate-limits. "
    "Quota exceeded for metric: generate_content_free_tier_requests. Please retry in 36.42s. "
)

SPENT = {
    "Anthropic": [
        "Your credit balance is too low to access the Anthropic API.",
        "You're out of extra usage. Add more at claude.ai/settings/usage and keep going.",
        "You have reached your specified API usage limits.",
        "You've hit your limit · resets 11pm (America/Anchorage)",
        "You\u2019ve hit your limit for Claude messages. Limits will reset at 9:30 AM.",
        "You've hit your session limit · resets 8:30pm (Asia/Tokyo)",
        "You've hit your weekly limit · resets Sep 15 at 7pm",
        "Weekly limit reached · resets 10am (Asia/Seoul) · /upgrade to Max",
        "5-hour limit reached ∙ resets 3pm",
        "Claude AI usage limit reached|1783700000",
    ],
    "OpenAI": [
        "429 You exceeded your current quota, please check your plan and billing details.",
        "Billing hard limit has been reached",
        '{"type":"usage_limit_reached","message":"The usage limit has been reached"}',
        "You've hit your usage limit. Upgrade to Pro or try again in 2 days 17 hours 14 minutes.",
        "Rate limit reached for gpt-4o on requests per day (RPD): Limit 200, Used 200.",
    ],
    "Google": [
        "You have exhausted your daily quota on this model.",
        "You've hit your daily limit of requests with Gemini 2.5 Pro.",
        "You have exhausted your capacity on this model. Your quota will reset after 14h2m5s.",
        GOOGLE + "GenerateRequestsPerDayPerProjectPerModel-FreeTier",
    ],
    "OpenRouter": [
        "HTTP 403: Key limit exceeded (daily limit)",
        "Rate limit exceeded: free-models-per-day. Add 10 credits to unlock 1000 requests",
        "This request requires more credits, or fewer max_tokens.",
        "Insufficient credits. Add more using https://openrouter.ai/settings/credits",
    ],
    "Z.AI": [
        "[1310][Weekly/Monthly Limit Exhausted. Your limit will reset at 2026-07-14 07:49:08]",
        "Usage limit reached for 5 hour. Your limit will reset at 2026-09-04 19:01:25",
        "Insufficient balance or no resource package. Please recharge.",
    ],
    "MiniMax": ["usage limit exceeded, 5-hour usage limit reached for Token Plan Starter"],
    "Kimi": ["You've reached your weekly (7-day) usage limit."],
    "Groq": ["Rate limit reached on tokens per day (TPD). Please try again in 9m38.016s."],
    "Bedrock": ["Too many tokens per day, please wait before trying again."],
    "Copilot": ["HTTP 429: quota exceeded"],
    "DeepSeek": ["Insufficient Balance", "HTTP 402: pay up"],
    "xAI": ["Your team has either used all available credits or reached its spending limit."],
    "Hugging Face": ["You have exceeded your monthly included credits for Inference Providers."],
    "LiteLLM": ["Budget has been exceeded! Current cost: 10.1, Max budget: 10.0"],
}
PASSING = {
    "Anthropic": [
        "rate_limit_error: This request would exceed your account's rate limit. Try again later.",
        "This request would exceed the rate limit of 30,000 input tokens per minute.",
        "Server is temporarily limiting requests (not your usage limit) · Rate limited",
    ],
    "OpenAI": [
        "Rate limit reached for gpt-4o on tokens per min (TPM). Please try again in 1.2s. Visit "
        "https://platform.openai.com/account/rate-limits to learn more.",
        "API call failed after 3 retries: HTTP 429: slow down",
    ],
    "Azure": [
        "Requests have exceeded token rate limit of your current pricing tier. Please retry after "
        "60 seconds. Please go here: https://aka.ms/oai/quotaincrease"
    ],
    "Google": [
        "Resource has been exhausted (e.g. check quota).",
        "Resource exhausted. Please try again later.",
        "Quota exceeded for quota metric 'Generate Content API requests per minute'",
        "429 RESOURCE_EXHAUSTED: You have exhausted your capacity. Your quota will reset after 2s.",
        GOOGLE,
        GOOGLE + "GenerateRequestsPerMinutePerProjectPerModel-FreeTier",
    ],
    "OpenRouter": [
        "Rate limit exceeded: free-models-per-min.",
        "qwen/qwen3-coder:free is temporarily rate-limited upstream. Please retry shortly.",
    ],
    "Kimi": ["We're receiving too many requests at the moment. Please wait a moment."],
    "Groq": ["Rate limit reached on tokens per minute (TPM): Limit 6000. Need more tokens?"],
    "Bedrock": ["ThrottlingException: Too many tokens, please wait before trying again."],
    "Cerebras": ["Error 429 token_quota_exceeded: Tokens per minute limit exceeded"],
    "Alibaba": ["Throttling: Allocated quota exceeded, please increase your quota limit."],
    "Z.AI": ["HTTP 429: High concurrency usage of this API, please reduce concurrency"],
}
NO_LIMIT = [
    "",
    "HTTP 401: invalid x-api-key",
    "HTTP 529: Overloaded",
    "HTTP 500: The server had an error. Please try again later.",
    "HTTP 503: Service unavailable. Please try again in 10 minutes.",
    "HTTP 4290 and issue 402",
    "prompt is too long: 210000 tokens > 200000 maximum",
    "You have reached your context window limit.",
    "OSError: [Errno 122] Disk quota exceeded",
    "SyntaxError: unterminated quotation",
    "Your API requires a quota project, which is not set by default.",
]


def flat(table):
    return [text for texts in table.values() for text in texts]


@pytest.mark.parametrize("text", flat(SPENT))
def test_a_spent_quota(text):
    assert (is_spent(text), is_limited(text)) == (True, True)


@pytest.mark.parametrize("text", flat(PASSING))
def test_a_passing_rate_limit_is_no_spent_quota(text):
    assert (is_spent(text, 429), is_limited(text)) == (False, True)


@pytest.mark.parametrize("text", NO_LIMIT)
def test_other_errors_are_neither(text):
    assert (is_spent(text), is_limited(text)) == (False, False)


@pytest.mark.parametrize(
    ("status", "code", "spent", "limited"),
    [
        (402, None, True, True),
        (429, None, False, True),
        (429, "insufficient_quota", True, True),
        (None, "usage_limit_reached", True, True),
        (None, "provider_http_402", True, True),
        (None, "provider_http_429", False, True),
        (None, "rate_limit_exceeded", False, True),
        (400, "context_length_exceeded", False, False),
    ],
)
def test_a_status_or_code_alone(status, code, spent, limited):
    assert (is_spent("", status, code), is_limited("", status, code)) == (spent, limited)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("You've hit your limit · resets 5pm (UTC)", "2026-07-10T17:00Z"),
        ("resets 12am (UTC)", "2026-07-11T00:00Z"),
        ("resets 6:30pm (Asia/Tokyo)", "2026-07-11T09:30Z"),
        ("resets 8:30pm (Asia/Tokyo)", "2026-07-10T12:00Z"),  # It has just passed.
        ("Your limit will reset at 3pm (America/Bogota).", "2026-07-10T20:00Z"),
        ("resets Jul 31, 2am (UTC)", "2026-07-31T02:00Z"),
        ("resets Jul 27 at 4:30am (Asia/Kolkata)", "2026-07-26T23:00Z"),
        ("Resets Jan 12, 10:59am (America/New_York)", "2027-01-12T15:59Z"),
        ("resets at 23:00 UTC+8", "2026-07-10T15:00Z"),
        ("usage limit reached, resets at 2026-07-15T15:00:00Z (2056)", "2026-07-15T15:00Z"),
        ("You will regain access on 2026-08-01 at 00:00 UTC.", "2026-08-01T00:00Z"),
        ("Claude AI usage limit reached|1783702800", "2026-07-10T17:00Z"),
        ('{"resets_at":1783702800,"resets_in_seconds":5}', "2026-07-10T17:00Z"),
        ('"X-RateLimit-Reset":"1783702800000"', "2026-07-10T17:00Z"),
        ("or try again in 2 days 17 hours 14 minutes.", "2026-07-13T05:14Z"),
        ("Please try again in 9m38.5s.", "2026-07-10T12:09:38.5Z"),
        ("Please try again in 20ms.", "2026-07-10T12:00:00.02Z"),
        ("Your quota will reset after 14h2m5s.", "2026-07-11T02:02:05Z"),
        ("will reset at 2026-07-14 07:49:08] retry-after-ms=7200000", "2026-07-10T14:00Z"),
    ],
)
def test_the_reset_time(text, expected):
    assert resets_at(text, NOW) == datetime.fromisoformat(expected)


def test_a_time_of_day_with_no_zone_is_local(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-2")
        time.tzset()
        today = resets_at("Limits will reset at 9:30 PM.", NOW)
        dated = resets_at("or try again at Jul 12th, 2026 3:05 PM.", NOW)
    time.tzset()
    assert today == NOW + timedelta(hours=7, minutes=30)
    assert dated == NOW + timedelta(days=2, hours=1, minutes=5)


@pytest.mark.parametrize(
    "text",
    [
        "Your credit balance is too low.",
        "Your limit will reset at 2026-07-14 07:49:08",
        "wait for limits to reset (every 5h and every week.)",
        "try again at 10 de jul. de 2026, 11:52.",
        "resets 5pm (Mars/Olympus)",
        "resets 5pm CST",
        "resets Feb 31, 2am (UTC)",
        "resets at 99:99",
        "try again in 999999999 weeks",
        GOOGLE + "GenerateRequestsPerDayPerProjectPerModel-FreeTier",
    ],
)
def test_no_reset_time_is_guessed(text):
    assert resets_at(text, NOW) is None
