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
      - --transport=resident
      - --state-dir=/home/dev/.hermes/gjc-sdk/state
    env:
      PATH: /usr/bin:/usr/local/bin:/bin
    timeout: 180
    connect_timeout: 60
  gjc_coordinator:
    command: /home/dev/gjc/gjc
    args:
      - mcp-serve
      - coordinator
    env:
      GJC_COORDINATOR_MCP_WORKDIR_ROOTS: /home/dev/shop
      GJC_COORDINATOR_MCP_SETUP_MANAGED_BY: gjc
      GJC_COORDINATOR_MCP_SETUP_SCHEMA_VERSION: '1'
      GJC_COORDINATOR_MCP_SESSION_COMMAND: gjc --worktree
      GJC_COORDINATOR_MCP_SETUP_SIGNATURE: 4e75d3628cba9ff067d2016c6b947d52515b43ccd31bce5c579ccfb9455d5ebf
    timeout: 180
    connect_timeout: 60
    enabled: true
platforms:
  webhook:
    enabled: true
    extra:
      host: 127.0.0.1
      port: 8644
platform_toolsets:
  webhook:
    - gjc-sdk
