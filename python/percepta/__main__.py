"""Starts the `percepta` command that was installed with the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which exec would pass on.
    os.execv(Path(__file__).parent / "bin/percepta", ["percepta", *sys.argv[1:]])


if __name__ == "__main__":
    main()
