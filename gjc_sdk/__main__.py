"""`python -m gjc_sdk` is the `gjc-sdk` command."""

from gjc_sdk.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
