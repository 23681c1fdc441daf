"""All that serves the Minecraft Agent Toolkit: the relay of its events, and its Hermes route."""
