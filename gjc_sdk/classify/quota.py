"""What a provider's error says of its limits: whether a quota is spent, and until when.

A quota is spent when money has run out, or an allowance for hours, days or a month. A rate limit
passes within a minute or two. Providers use HTTP 429 and the word "quota" for both, so the signs
come in three ranks: those that decide, those of a short window, and those that count only when
nothing points to a short window.

Give these functions an error's text, never an agent's prose.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from gjc_sdk._base.spans import AMOUNT, sum_of_amounts

_PAYMENT_REQUIRED = 402
_TOO_MANY_REQUESTS = 429
_SHORT_WAIT = timedelta(minutes=2)
_JUST_PASSED = timedelta(hours=1)
_MAX_CHARACTERS = 20_000

# The signs are matched against lowercase words, with a space for each `_` and `-`.
_LONG = r"(?:hourly|daily|weekly|monthly|\d+ (?:hour|day))"
_LIMIT = r"(?:limits?|quota|cap|allowance|allocation|budget)"
_PASSED = r"(?:(?:has|have) been |is |was )?(?:exceeded|exhausted|reached|hit|used up|depleted)"
_MONEY = (
    r"\b(?:http|status|error|code)\W{1,3}402\b|payment required",
    r"(?:insufficient|not enough) (?:account )?(?:credits?|balance|funds)|余额不足",
    r"(?:balance|credits?) (?:is |are )?(?:too low|insufficient|exhausted|depleted)",
    r"out of (?:credits?|funds|(?:extra |free )?usage)|no credits? (?:left|remaining)",
    r"(?:requires|purchase|add) more credits|used all (?:available|your) (?:credits|remaining)",
    r"billing hard limit|billing error|\barrearage\b|key limit exceeded",
    rf"(?:spend(?:ing)?|credit) (?:limit|cap)|budget {_PASSED}|exceeded ?budget",
)
_LONG_WINDOW = (
    rf"\b{_LONG}\W{{1,2}}(?:[\w()]+ ){{0,3}}{_LIMIT}\b",
    r"per ?(?:day|week|month)|\b[tr]pd\b|\bcalls / month|\bper 86400s",
    r"exceeded your monthly|每[日周月].{0,8}上限|小时的使用上限",
)
_SHORT_WINDOW = (
    r"per ?(?:min|sec)|\b[tr]pm\b|\bqp[sm]\b|concurren",
    r"not your usage limit|allocated quota exceeded",
    # Limits of other things, in the same words.
    r"dis[ck] quota|storage quota|\bedquot\b|context (?:window|length)",
)
_UNLESS_SHORT = (
    r"insufficient quota|exceeded your (?:current )?(?:token )?quota|out of quota|no quota",
    rf"\b(?:quota|session) ?{_PASSED}|exhausted your (?:capacity|quota)",
    rf"(?:usage|session|plan) ?(?:limit|cap)|free tier .{{0,30}}{_PASSED}",
    rf"(?:hit|reached) your (?!rate )(?:[\w.]+ ){{0,3}}{_LIMIT}\b|limits? will reset",
)
_RATE_LIMIT = (
    r"\b(?:http|status|error|code)\W{1,3}429\b|too many (?:requests|tokens)|throttl",
    r"rate ?limit|resource (?:has been )?exhausted|quota exceeded for",
)


def is_spent(text: str, status: int | None = None, code: str | None = None) -> bool:
    """Say whether an error shows a spent quota. A bare 429 does not."""
    words = _words(text, code)
    if status == _PAYMENT_REQUIRED or _shows(_MONEY + _LONG_WINDOW, words):
        return True
    wait = _wait(text[:_MAX_CHARACTERS])
    if _shows(_SHORT_WINDOW, words) or (wait is not None and wait <= _SHORT_WAIT):
        return False
    return _shows(_UNLESS_SHORT, words) or (wait is not None and _shows(_RATE_LIMIT, words))


def is_limited(text: str, status: int | None = None, code: str | None = None) -> bool:
    """Say whether an error shows a spent quota or a rate limit: either way, try again later."""
    limited = status == _TOO_MANY_REQUESTS or _shows(_RATE_LIMIT, _words(text, code))
    return limited or is_spent(text, status, code)


def _words(text: str, code: str | None) -> str:
    # An address such as .../docs/rate-limits says nothing of this error.
    text = re.sub(r"https?://[^\s\"')]+", " ", f"{code or ''} {text[:_MAX_CHARACTERS]}")
    return re.sub(r"[\s_-]+", " ", text).lower()


def _shows(signs: tuple[str, ...], words: str) -> bool:
    return re.search("|".join(signs), words) is not None


_LONGEST_WAIT = timedelta(days=400)
_AGAIN = r"(?:resets?|refresh(?:es)?|renews?|try again|retry|regain access|available(?: again)?)"
_IN_A_WHILE = rf"(?:{_AGAIN} (?:in|after)|wait|retrydelay)\W{{1,6}}((?:{AMOUNT},? ?(?:and )?)+)"
_COUNTED = r"(?:retry.after(.ms)?|resets.in.seconds)\W{1,4}(\d{1,12})(?!\d|\.\d| ?[a-z]|-)"
_EPOCH = r"(?:limit reached\||resets?.?at\W{1,4}|ratelimit.reset\W{1,6})(\d{10})(?:\d{3})?\b"
_ISO = (
    rf"{_AGAIN}\W?(?:at|on|after)?\W{{1,4}}(\d{{4}}-\d\d-\d\d)(?:t| at | )(\d\d:\d\d[\d:.]*)"
    r" ?(z|utc|[+-]\d\d:?\d\d)\b"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ON_THE_CLOCK = (
    rf"{_AGAIN}(?: at| on)? "
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?=:|\s?[ap]m)(?::(?P<minute>\d\d))?(?::\d\d)?(?:\s?(?P<half>[ap]m))?"
    r"(?: ?\((?P<zone>[\w/+:-]+)\)| (?P<letters>(?-i:UTC|[A-Z]{1,4}T)[\d:+-]*))?"
)


def resets_at(text: str, now: datetime) -> datetime | None:
    """Return when an error says that its limit ends, in UTC, or `None` if it does not say.

    `now` is when the error came. A time of day with no zone was printed by a program on this
    machine, and is read as local. A server's timestamp with no zone is not guessed at.
    """
    text = text[:_MAX_CHARACTERS]
    with suppress(ValueError, OverflowError, KeyError, OSError):  # No such day, or no such zone.
        if hit := re.search(_EPOCH, text, re.IGNORECASE):
            return datetime.fromtimestamp(int(hit[1]), UTC)
        if hit := re.search(_ISO, text, re.IGNORECASE):
            zone = hit[3] if hit[3][0] in "+-" else "Z"
            return datetime.fromisoformat(f"{hit[1]}T{hit[2]}{zone}").astimezone(UTC)
        if (wait := _wait(text)) is not None:
            # Google advises a wait of seconds even when the quota is a day's.
            return None if "PerDay" in text else (now + wait).astimezone(UTC)
        if hit := re.search(_ON_THE_CLOCK, text, re.IGNORECASE):
            return _next_on_the_clock(hit, now)
    return None


def _wait(text: str) -> timedelta | None:
    text = text.lower()
    if hit := re.search(_IN_A_WHILE, text):
        seconds = sum_of_amounts(hit[1])
    elif hit := re.search(_COUNTED, text):
        seconds = int(hit[2]) / (1000 if hit[1] else 1)
    else:
        return None
    return timedelta(seconds=seconds) if seconds < _LONGEST_WAIT.total_seconds() else None


def _next_on_the_clock(hit: re.Match[str], now: datetime) -> datetime:
    zone = _zone(hit["zone"] or hit["letters"])
    local = now.astimezone(zone).replace(tzinfo=zone)
    hour = int(hit["hour"])
    if hit["half"]:
        hour = hour % 12 + 12 * (hit["half"].lower() == "pm")
    moment = local.replace(hour=hour, minute=int(hit["minute"] or 0), second=0, microsecond=0)
    if hit["month"]:
        month = _MONTHS.index(hit["month"].lower()) + 1
        year = int(hit["year"] or local.year + (month < local.month - 1))
        moment = moment.replace(year=year, month=month, day=int(hit["day"]))
    else:
        # The nearest such time that is to come, or that has only just passed, which means now.
        moment = moment - timedelta(days=1)
        while moment < local - _JUST_PASSED:
            moment += timedelta(days=1)
        moment = max(moment, local)
    return moment.astimezone(UTC)


def _zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    if hit := re.fullmatch(r"(?:UTC|GMT)(?:([+-])(\d\d?)(?::?(\d\d))?)?", name):
        offset = timedelta(hours=int(hit[2] or 0), minutes=int(hit[3] or 0))
        return timezone(-offset if hit[1] == "-" else offset)
    if "/" not in name:
        raise KeyError(name)  # Letters such as CST name several zones.
    from zoneinfo import ZoneInfo  # Slow to load, and seldom needed.

    return ZoneInfo(name)
