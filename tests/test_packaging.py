"""What users install: a wheel, an sdist and a Git URL, each used outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support.docs import ROOT
from tests.support.repos import git, make_repo

pytestmark = pytest.mark.slow

SOURCES = ("gjc_sdk", "skills", "templates")
DATA = [
    str(path.relative_to(ROOT))
    for folder in ("skills", "templates")
    for path in (ROOT / folder).rglob("*.*")
    if "__pycache__" not in path.parts
]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """The working tree's files, whether or not they are committed."""
    copy = make_repo(tmp_path / "checkout")
    for folder in SOURCES:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def check_installed(requirement, tmp_path):
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    python("-m", "pip", "install", *offline, "--target", site, requirement)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert python("-c", "import gjc_sdk; print(gjc_sdk.__file__)", **outside).startswith(str(site))

    demo = json.loads(python(site / "bin/gjc-sdk", "demo", "--json", **outside))
    labels = {field["label"] for snap in demo["snapshots"] for field in snap["fields"].values()}
    assert labels == {"confirmed", "inferred", "stale", "unavailable", "unknown"}
    python(site / "bin/gjc-sdk", "skills", "written", **outside)
    assert (tmp_path / "written/gjc-sdk-author/templates/direct-sdk.ts").is_file()


def test_the_sdist_and_the_wheel_made_from_it_are_whole(checkout, tmp_path):
    python("-m", "build", "--no-isolation", checkout)
    (wheel,), (sdist,) = checkout.glob("dist/*.whl"), checkout.glob("dist/*.tar.gz")

    with zipfile.ZipFile(wheel) as archive:
        assert {f"gjc_sdk/{name}" for name in [*DATA, "py.typed"]} <= set(archive.namelist())
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {*DATA, "gjc_sdk/py.typed"} <= names
    check_installed(wheel, tmp_path)


def test_it_installs_from_a_git_url(checkout, tmp_path):
    git(checkout, "add", ".")
    git(checkout, "commit", "--message", "All")

    check_installed(f"git+{checkout.as_uri()}", tmp_path)
