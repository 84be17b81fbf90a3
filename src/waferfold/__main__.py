"""The `waferfold` command, and `python -m waferfold`."""

import sys


def start() -> None:
    """Load the command and run it. Loading takes long enough for a user to press Ctrl-C."""
    try:
        from waferfold.cli.main import run

        run()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    start()
