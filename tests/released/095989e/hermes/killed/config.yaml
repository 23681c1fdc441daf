# My settings
model: example/model
mcp_discovery_timeout: 30
mcp_servers:
  gjc-sdk:
    command: /home/dev/.venv/bin/python
    args:
      - -P
      - -m
      - gjc_sdk
      - mcp
      - --repo=/home/dev/shop
      - --gjc=/home/dev/gjc/gjc
    env:
      PATH: /usr/bin:/usr/local/bin:/bin
    timeout: 180
    connect_timeout: 60
  gjc-sdk-write:
    command: /home/dev/.venv/bin/python
    args:
      - -P
      - -m
      - gjc_sdk
      - mcp
      - --repo=/home/dev/shop
      - --gjc=/home/dev/gjc/gjc
      - --allow=turn.prompt
    env:
      PATH: /usr/bin:/usr/local/bin:/bin
    timeout: 180
    connect_timeout: 60
    tools:
      include:
        - send
platform_toolsets:
  webhook:
    - hermes-webhook
    - gjc-sdk
