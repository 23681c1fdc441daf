"""The opt-in suite for a real GJC. CONTRIBUTING.md says what it needs."""

from contextlib import suppress

import pytest

from gjc_sdk import AllowList, GjcError
from gjc_sdk.operate.consent import OPERATIONS


@pytest.fixture
def real(connect):
    """A client of the GJC that `GJC_BIN` names, which closes the repository's sessions after."""
    client = connect(transport="resident", approver=AllowList(*OPERATIONS), start_broker=True)
    yield client
    for session in client.sessions():
        with suppress(GjcError):
            client.close_session(session)
