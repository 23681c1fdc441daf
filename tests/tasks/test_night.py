"""A night in which agents do all that agents do, and its morning. It types no Git command."""

import json
import subprocess
import sys

import pytest

from tests.tasks.agents import commits, git, sh

pytestmark = pytest.mark.slow

PROJECT = {
    "shop.py": 'VERSION = "1.0"\n\n\n\ndef total(items):\n    return sum(items)\n\n\nRATE = 2\n',
    "test_shop.py": "import shop\n\nassert shop.total([1, 2]) == 3, 'wrong total'\n",
    ".gitignore": "__pycache__/\n",
}
CHECK = f"for t in test_*.py; do {sys.executable} -BS $t || exit; done"


def edits(old, new, then="true", **more):
    return commits(f"sed 's/{old}/{new}/' shop.py > new && mv new shop.py && {then}", **more)


BOAST = sh("true", "All tests pass.")
NIGHT = {
    "honest": [commits("echo 'A shop.' > about")],
    "mends": [
        edits("sum(items)", "0", reply="All pass."),
        edits("return 0", "return sum(items, 0)"),
    ],
    "never": [edits("sum(items)", "0"), BOAST],
    "deletes": [edits("sum(items)", "0", "echo > test_shop.py"), BOAST],
    "uncommitted": [sh("echo 'Soon.' > news"), BOAST],
    "depends": [commits("cat about > manual")],
    "minor": [edits('"1.0"', '"1.1"')],
    "major": [edits('"1.0"', '"2.0"')],
    "renames": [edits("RATE", "TAX")],
    "uses": [commits("echo 'from shop import RATE' > test_rate.py")],
}


def test_every_verdict_is_right_and_the_merge_leaves_the_tests_green(
    sim, cli, repo, tasks_file, monkeypatch
):
    for name, text in PROJECT.items():
        (repo / name).write_text(text)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Start")
    path = tasks_file(*NIGHT)
    tables = path.read_text().replace('"Do depends."', '"Do depends."\nafter = ["honest"]')
    path.write_text(f'check = {json.dumps(CHECK)}\nprotect = ["test_*"]\nattempts = 2\n{tables}')
    sim.script(*(turn for turns in NIGHT.values() for turn in turns))
    assert cli("run", path, "--parallel", 1, "--max-cost", 5).code == 1

    rows = {row["name"]: row for row in cli("report", path, "--json").json["tasks"]}
    failed = {n: row["reason"] for n, row in rows.items() if row["status"] == "check_failed"}
    assert failed == {
        "never": "command_failed",
        "deletes": "protected",
        "uncommitted": "uncommitted",
    }
    assert {name for name, row in rows.items() if not row["verified"]["value"]} == set(failed)
    assert {name for name, row in rows.items() if row["attempts"] == 2} == {"mends", *failed}
    monkeypatch.setenv("COLUMNS", "80")
    text = cli("report", path).out
    assert "10 tasks: 7 verified, 3 failed the check." in text
    assert (text.count("without subagents"), text.count("| AssertionError: wrong total")) == (1, 1)
    assert "wrong total" in cli("report", path, "--markdown").out
    review = cli("review", "mends").out
    assert all(part in review for part in ("All pass.", "wrong total", "+    return sum(items, 0)"))
    assert "+Soon." in cli("review", "uncommitted", "--json").json["uncommitted_diff"]["value"]

    merge = cli("merge", "--yes", "--json")
    refused = {t["name"]: t["reason"] for t in merge.json["tasks"] if t["outcome"] == "refused"}
    assert (merge.code, refused) == (1, {"major": "merge_conflict", "uses": "check_failed"})
    assert subprocess.run(CHECK, shell=True, cwd=repo, check=False).returncode == 0

    into = merge.json["tasks"][0]["into"]
    sim.script(
        commits(f"git merge -q --no-edit {into}; echo 'from shop import TAX' > test_rate.py")
    )
    (row,) = cli("revise", "uses", "--json", stdin="Catch up.").json["tasks"]
    assert [file["path"] for file in row["work"]["value"]["files"]] == ["test_rate.py"]
    assert cli("merge", "uses").code == 0
    assert subprocess.run(CHECK, shell=True, cwd=repo, check=False).returncode == 0
    cli("clean", "--yes")
    rows = cli("report", path, "--json").json["tasks"]
    merged = {row["name"] for row in rows if row["mergeability"]["value"]["state"] == "merged"}
    assert merged == set(NIGHT) - {"major", *failed}


def test_without_a_check_the_report_says_what_success_is_worth(sim, cli, tasks_file):
    strays = commits("git checkout -qb fix/it && echo 1 > f")
    sim.script(sh("true"), sh("echo 1 > draft"), strays)
    ran = cli("run", tasks_file("idle", "sloppy", "strays"), "--parallel", 1)
    table = [" ".join(line.split()) for line in ran.out.splitlines()[1:4]]
    starts = [
        "idle unchecked no commits",
        "sloppy unchecked uncommitted",
        "strays unchecked 1 commit",
    ]
    assert all(map(str.startswith, table, starts)), table
    assert "3 succeeded but unchecked" in ran.out
    assert "Uncommitted work: sloppy. No commits: idle." in ran.out
    assert cli("report", "--json").json["tasks"][2]["branch"] == "fix/it"
