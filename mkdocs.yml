site_name: gjc-sdk
site_description: Find, inspect and drive local GJC sessions, and know how well each fact is known.

# A page has no name here, so that its title is its name in the navigation.
nav:
  - index.md
  - glossary.md
  - From Python:
      - reading.md
      - labels.md
      - operating.md
      - following.md
      - controls.md
      - programs.md
      - testing.md
  - From Hermes:
      - hermes.md
      - mcp.md
      - skills.md
  - The command:
      - shell.md
      - selftest.md
  - Longer work:
      - tasks.md
      - coordinator.md
      - unattended.md
  - Special setups:
      - relay.md
      - toolkit.md
      - afk.md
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
      - documents.md
      - connecting.md
      - limits.md
      - The skills' text:
          - skills/gjc-sdk-discover.md
          - skills/gjc-sdk-operate.md
          - skills/gjc-sdk-author.md
          - skills/gjc-sdk-coordinator.md
          - skills/gjc-sdk-events.md
          - skills/gjc-sdk-mc-events.md
      - templates.md
  - The project:
      - figures.md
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
  - sane_lists
  - toc: {permalink: true}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences

plugins:
  - search:
      # A dot and an underscore do not part words, so `Client.send` and `not_live` are one each.
      separator: '[\s\-,;:!?=()\[\]"`/|]+|\.(?!\w)'
