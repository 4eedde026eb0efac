"""The `blockfit` command, which the package carries as a native program."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "bin", "blockfit")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
