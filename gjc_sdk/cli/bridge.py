"""What the Hermes plugin starts. It lies here since only the command reads `config.toml`."""

from gjc_sdk.hermes import bridge


def _notify() -> tuple[str, ...]:
    from gjc_sdk.cli.config import standing_notify  # Slow to load, and only a task needs it.

    return standing_notify()


if __name__ == "__main__":
    bridge.main(_notify)
