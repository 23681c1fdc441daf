import json
import subprocess
import sys

import pytest

from gjc_sdk import read_template, write_templates
from gjc_sdk.package_data import data_dir
from gjc_sdk.testing import Turn
from tests.support.checks import refused


def test_every_template_is_written_and_an_edited_one_is_kept(cli, tmp_path):
    target = tmp_path / "new" / "scripts"
    shipped = {path.name for path in data_dir("templates").iterdir() if path.is_file()}

    assert len(cli("templates", target, "--json").json["paths"]) == len(shipped)
    assert {path.name: path.read_text() for path in target.iterdir()} == {
        name: read_template(name) for name in shipped
    }
    assert cli("templates", target).code == 0

    (target / "starter.py").write_text("mine")
    assert cli("templates", target, "--json").json["code"] == "file_exists"
    assert (target / "starter.py").read_text() == "mine"
    assert cli("templates", target, "--force").code == 0
    assert (target / "starter.py").read_text() == read_template("starter.py")


def test_a_bad_name_or_directory_is_refused(repo):
    with refused("invalid_argument"):
        read_template("../pyproject.toml")
    with refused("unwritable_file"):
        write_templates(repo / "README.md")


@pytest.mark.slow
def test_the_starter_sends_and_reports(sim, session, repo, tmp_path):
    sim.script(Turn("All done."))
    write_templates(tmp_path)

    argv = [sys.executable, tmp_path / "starter.py", repo]
    done = subprocess.run(argv, input=b"Fix it.", capture_output=True, check=True)

    assert json.loads(done.stdout)["reply"]["value"] == "All done."
