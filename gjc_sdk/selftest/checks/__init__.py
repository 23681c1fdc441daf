"""The checks. Each scripts the model, and so knows what GJC must report.

To add one, write a function under `@check` in the module of its subject.
"""

# The order of these imports is the order of the table.
from gjc_sdk.selftest.case import CHECKS

from gjc_sdk.selftest.checks import reading, turns, controls, following, jobs, lifecycle, addons  # noqa: F401  # isort: skip

__all__ = ["CHECKS"]
