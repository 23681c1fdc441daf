"""Looking into a Hermes home."""

from gjc_sdk.hermes import findings, yaml_text
from gjc_sdk.hermes.editor import Editor, plan_for
from gjc_sdk.hermes.settings import YamlSettings

LIVED_IN = """\
# My Hermes. Do not lose this comment.
display:   {compact: true}   # odd spacing
mcp_servers:
    # Notes first.
    notes:
        command: 'notes-server'
        enabled: no
        env: {API_KEY: "hunter2-hunter2"}

# The end.
timezone: Europe/Zürich
"""


def files(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def config(home):
    return yaml_text.load((home / "config.yaml").read_text(encoding="utf-8-sig"))


def save(home, text):
    home.mkdir(parents=True, exist_ok=True)
    (home / "config.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())


def change(home, key, value):
    settings = YamlSettings(home / "config.yaml")
    settings.set(tuple(key.split(".")), value)
    save(home, settings.content)


def found_in_settings(home):
    """What a check finds in the user's settings, without starting a server."""
    editor = Editor(plan_for(home))
    return {f"{f.severity} {f.code}" for f in findings.in_settings(editor.installed, editor)}


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
