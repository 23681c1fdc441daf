"""Every recorded `list` and `inspect`, unedited, through the real decoding."""

from datetime import UTC, datetime

import pytest

from gjc_sdk import CommandError, Session
from gjc_sdk._base.records import from_wire
from gjc_sdk.discover.repository import repository
from gjc_sdk.discover.rows import decode_rows
from gjc_sdk.transport.base import Rows
from gjc_sdk.transport.envelope import NotUnderstoodError
from tests.support.checks import refused
from tests.support.recordings import ROOT, decoded

FIRST = ("e137f245", True, 12527, "/home/dev/shop")
SECOND = ("7d1475bc", True, 14290, "/home/dev/shop")
KILLED = ("7d1475bc", False, 14290, "/home/dev/shop")
LISTS = {
    "gjc-0.12/list/none.json": [],
    "gjc-0.12/list/after-close.json": [],
    "gjc-0.12/list/one.json": [FIRST],
    "gjc-0.12/list/two.json": [FIRST, SECOND],
    "gjc-0.12/list/two-from-other-cwd.json": [FIRST, SECOND],
    "gjc-0.12/list/one-live-one-killed.json": [FIRST, KILLED],
    "gjc-0.12/list/only-killed.json": [KILLED],
    "gjc-0.12/terminal-session/list.json": [FIRST, SECOND],
    "gjc-0.12/resident/04-global-session.list.json": [
        KILLED,
        ("74d8ea86", True, 23716, "/home/dev/shop"),
    ],
    "gjc-0.16/0.16.3-list-empty.json": [],
    "gjc-0.16/0.16.3-list-live.json": [("53723857", True, 6980, "/home/user/workspace")],
    "gjc-0.16/0.16.3-list-not-live.json": [("0f3fbc71", False, 80479, "/home/user/workspace")],
}


def test_no_recorded_list_is_left_out():
    patterns = ("*/list/*.json", "*/*/list.json", "*/*/*-session.list.json", "*/0.16.3-list-*")

    assert {str(p.relative_to(ROOT)) for glob in patterns for p in ROOT.glob(glob)} == set(LISTS)


@pytest.mark.parametrize(("name", "expected"), LISTS.items())
def test_a_recorded_list(name, expected, tmp_path):
    listing = decode_rows(Rows.of(decoded(name)["result"]), repository(tmp_path), datetime.now(UTC))

    assert [(row.id[:8], row.live, row.pid, row.cwd) for row in listing] == expected
    assert (listing.unreadable, listing.warnings, listing.complete) == ((), (), True)


def test_the_recorded_inspect():
    row = from_wire(decoded("gjc-0.16/0.16.3-inspect-live.json")["result"]["session"], Session)
    heartbeat = datetime(2026, 9, 5, 17, 21, 36, 315000, tzinfo=UTC)

    assert row == Session(
        id="53723857-7099-49a5-902e-bca9aefbe432",
        cwd="/home/user/workspace",
        live=True,
        state_root="/home/user/workspace/.gjc/state",
        pid=6980,
        endpoint_generation=1,
        host_incarnation="darwin:1788628892:972129",
        activity="active",
        activity_at=heartbeat,
        last_heartbeat_at=heartbeat,
        extra={
            "indexSeq": 1,
            "endpointMtimeMs": 1788628896150.8687,
            "identityProvenance": "composite",
        },
    )


def test_the_recorded_failure_of_inspect():
    with refused("endpoint_stale", CommandError) as caught:
        decoded("gjc-0.16/0.18.1-inspect-endpoint-stale.abridged.json")

    error = caught.value
    assert (error.category, error.retryability, error.certainty) == (
        "unavailable",
        "unknown",
        "unknown",
    )
    assert error.references == (("sessionId", "old-session"),)


@pytest.mark.parametrize("name", ["sdk-session-verb", "unknown-flag"])
def test_a_recorded_usage_failure_is_recognised(name):
    with pytest.raises(NotUnderstoodError):
        decoded(f"gjc-0.12/errors/{name}.json")
