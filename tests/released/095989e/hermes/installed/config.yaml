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
      - --state-dir=/home/dev/.hermes/gjc-sdk/state
    env:
      PATH: /usr/bin:/usr/local/bin:/bin
    timeout: 180
    connect_timeout: 60
platforms:
  webhook:
    enabled: true
    extra:
      host: 127.0.0.1
      port: 8644
platform_toolsets:
  webhook:
    - gjc-sdk
