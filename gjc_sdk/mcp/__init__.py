"""The read-only tools of `gjc-sdk mcp`."""
