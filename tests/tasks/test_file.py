"""A tasks file is read as people save it, and a mistake in it is refused with its line."""

import codecs

import pytest

from gjc_sdk import UsageError
from gjc_sdk.tasks import TaskQueue, TaskSpec
from gjc_sdk.tasks.file import MAX_FILE_BYTES, read_tasks

CLEAN = '''\
max_cost = 2.0
deadline = "1h 30min"

[[task]]
name = "taxes"
prompt = """
List the tax rules.
[[task]]
model = "what a prompt holds is no key"
"""

[[task]]
name = "tests/cart"
prompt_file = "cart.md"
repo = "."
max_cost = 5
'''


@pytest.fixture
def read(repo):
    (repo / "cart.md").write_bytes(codecs.BOM_UTF8 + "Test the cart.\r\nŻółw.".encode())

    def read(text, **defaults):
        (repo / "tasks.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_tasks(repo / "tasks.toml", defaults)

    return read


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("utf-16"),
        CLEAN.replace("max_cost", "Max-Cost").replace("name =", "NAME="),
    ],
    ids=["clean", "windows", "wide", "other-case"],
)
def test_a_file_is_read_as_people_save_it(read, repo, saved):
    prompt = 'List the tax rules.\n[[task]]\nmodel = "what a prompt holds is no key"\n'

    assert read(saved) == [
        TaskSpec("taxes", prompt, max_cost=2.0, deadline=5400),
        TaskSpec("tests/cart", "Test the cart.\nŻółw.", repo=repo, max_cost=5, deadline=5400),
    ]


def test_a_flag_replaces_the_files_default_and_not_a_tasks_own_value(read):
    assert [task.max_cost for task in read(CLEAN, max_cost=1)] == [1, 5]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("max_cost = 5", "max_cots = 5", "line 16, task 2: 'max_cots' .* Did you mean 'max_cost'"),
        ("max_cost = 5", "model = 5", "line 16, task 2: model must be text"),
        ("max_cost = 5", "max_cost = true", "line 16, task 2: max_cost must be a positive"),
        ("max_cost = 5", "max_cost = nan", "line 16, task 2: max_cost must be a positive"),
        ("max_cost = 5", "max_cost = 5,5", r"not valid TOML.*line 16"),
        ("max_cost = 5", "max_cost =\xa05", r"line 16.* reads: \\xa05"),
        ("max_cost = 5", 'prompt = "x"', "line 14, task 2: Give prompt or prompt_file"),
        ("max_cost = 2.0", 'max_cost = "2"', "line 1: max_cost must be a positive"),
        ("max_cost = 2.0", "parallel = 2", "line 1: .* Pass --parallel"),
        ('"1h 30min"', "07:00:00", "line 2: deadline must be"),
        ("tests/cart", "TAXES", "line 13, task 2: .* already that of task 1"),
        ("tests/cart", "taxes/cart", "line 13, task 2: Git cannot have a branch"),
        ("tests/cart", "../cart", "line 13, task 2: .* cannot be a task's name"),
        ("tests/cart", "the cart", "line 13, task 2: .* cannot be a task's name"),
        ('name = "tests/cart"', "", "line 12, task 2: This task needs a name"),
        ("cart.md", "gone.md", "line 14, task 2: Cannot read .*gone.md"),
        ('repo = "."', 'repo = "gone"', "line 15, task 2: .* is not a directory"),
        ('[[task]]\nname = "tests', '[[tasks]]\nname = "tests', "line 12: .* Did you mean 'task'"),
        ("List the", r"Find \bfoo\b in", r"line 7: .* \\b as a backspace.* between '''"),
        ("List the", r"Open C:\temp for", r"line 7: .* \\t as a tab"),
        ("List the", r"Print 'a\n' for", r"line 7: .* \\n as a line break"),
        ("List the", r"Match \d+ in", "line 7.* between '''"),
        ("cart.md", r"docs\first.md", r"line 14: .* \\f as a form feed"),
        ("cart.md", "$NOT_SET/cart.md", "line 14, task 2: .* NOT_SET is not set"),
        (CLEAN, "# Nothing yet.", "It has no tasks"),
        (CLEAN, '[task]\nname = "a"', "line 1: .* double brackets"),
        ("List the", "x" * 2**18, "line 6, task 1: "),
        ("List the", "x" * MAX_FILE_BYTES, "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_refused_with_its_place(read, old, new, said):
    with pytest.raises(UsageError, match=said):
        read(CLEAN.replace(old, new))


def test_tasks_from_python_get_the_same_checks(repo):
    with pytest.raises(UsageError, match="max_cost must be a positive"):
        TaskSpec("taxes", "List them.", max_cost=0)
    with pytest.raises(UsageError, match="already that of task 1"):
        TaskQueue([TaskSpec("a", "One."), TaskSpec("a", "Two.")], repo=repo)


@pytest.mark.parametrize(
    ("written", "prompt"),
    [
        (r"'''Find \bfoo\n.'''", r"Find \bfoo\n."),
        (r'"""Find \\bfoo\\n."""', r"Find \bfoo\n."),
        (r'"One.\nTwo." # not "\b"', "One.\nTwo."),
    ],
)
def test_a_backslash_that_is_meant_is_kept(read, written, prompt):
    assert read(f'[[task]]\nname = "a"\nprompt = {written}')[0].prompt == prompt


def test_a_path_may_start_with_the_home_directory(read, repo, monkeypatch):
    monkeypatch.setenv("HOME", str(repo))

    assert read(CLEAN.replace("cart.md", "$HOME/cart.md").replace('"."', '"~"')) == read(CLEAN)


def test_a_dry_run_shows_the_start_of_each_prompt(read, cli):
    read(CLEAN)

    shown = cli("run", "tasks.toml", "--dry-run").out

    assert r"taxes: List the tax rules.\n[[task]]" in shown
    assert r"tests/cart: Test the cart.\nŻółw." in shown
