"""The `tiletune` command."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from tiletune import _native


def main() -> NoReturn:
    # Python ignores these two, and a program that it executes would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    program = str(Path(_native.__file__).with_name("tiletune"))
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
