site_name: gjc-sdk
site_description: Find, inspect and drive local GJC sessions, and know how well each fact is known.

# A page has no name here, so that its title is its name in the navigation.
nav:
  - index.md
  - glossary.md
  - Look at a session:
      - shell.md
      - labels.md
  - Drive one from Python:
      - reading.md
      - operating.md
      - controls.md
      - run.md
      - programs.md
      - testing.md
  - A night of checked tasks:
      - tasks.md
      - checks.md
      - morning.md
  - Hermes and other agents:
      - hermes.md
      - mcp.md
      - skills.md
  - Other uses:
      - events.md
      - coordinator.md
      - afk.md
      - toolkit.md
  - Reference:
      - Python API:
          - api/client.md
          - api/labels.md
          - api/reading.md
          - api/writing.md
          - api/errors.md
          - api/tasks.md
          - api/coordinator.md
          - api/hermes.md
          - api/watch.md
          - api/webhook.md
          - api/afk.md
          - api/testing.md
      - commands.md
      - fields.md
      - statuses.md
      - errors.md
      - reasons.md
      - settings.md
      - documents.md
      - connecting.md
      - The skills' text:
          - skills/gjc-sdk-discover.md
          - skills/gjc-sdk-operate.md
          - skills/gjc-sdk-author.md
          - skills/gjc-sdk-coordinator.md
          - skills/gjc-sdk-events.md
          - skills/gjc-sdk-mc-events.md
      - templates.md
  - The project:
      - upgrading.md
      - changelog.md
      - verified.md
      - architecture.md

exclude_docs: |
  _generate/
  examples/

hooks: [docs/_generate/hooks.py]
extra_css: [style.css]

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: custom
      accent: custom
      toggle: {icon: material/weather-night, name: Switch to dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: custom
      accent: custom
      toggle: {icon: material/weather-sunny, name: Switch to light}

markdown_extensions:
  - attr_list
  - def_list
  - md_in_html
  - sane_lists
  - toc: {permalink: true}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences

plugins:
  - search:
      # A dot and an underscore do not part words, so `Client.send` and `not_live` are one each.
      separator: '[\s\-,;:!?=()\[\]"`/|]+|\.(?!\w)'
