"""What the commands that end in a receipt have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from gjc_sdk.blocking_client import Client
from gjc_sdk.cli.options import (
    Callback,
    timeout_option,
    with_client,
    with_consent,
    with_output,
    writing,
)
from gjc_sdk.cli.output import Exit, Output
from gjc_sdk.cli.views import texts
from gjc_sdk.operate.writer import Receipt
from gjc_sdk.transport.program import command_line


def show_receipt(out: Output, receipt: Receipt) -> Exit:
    out.show(receipt, texts.receipt)
    if not receipt.applied.has_value:
        return Exit.UNCERTAIN
    if "error" in receipt.result:
        return Exit.FAILED
    return Exit.DONE if receipt.applied.value else Exit.UNFINISHED


def write_command(write: Callable[..., Receipt]) -> Callback:
    """Give a write on a SESSION its shared options, and show its receipt."""

    @timeout_option
    @with_consent
    @with_client
    @with_output
    @functools.wraps(write)
    def run(out: Output, gjc: Client, session: str, **options: Any) -> Exit:
        with writing(session, options.get("op_ref"), command_line(gjc)("snapshot", session)):
            receipt = write(gjc=gjc, session=session, **options)
        return show_receipt(out, receipt)

    return run
