"""The `blockfit` command, which the package carries as a native program."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(Path(__file__).parent / "bin" / "blockfit")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
