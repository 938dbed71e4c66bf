import sys

from tuner import interrupts


def main() -> None:
    """Takes the signals first, since importing the commands is long enough to be interrupted."""
    with interrupts.handled():
        try:
            from tuner import cli

            cli.main()
        except BaseException as error:
            if isinstance(error, SystemExit) or not interrupts.requested():
                raise
            sys.exit(130)


if __name__ == "__main__":
    main()
