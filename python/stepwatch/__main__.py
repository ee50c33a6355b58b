"""Hands over to the native executable."""

import os
import sys
from importlib.metadata import files


def main() -> None:
    """Replace this process with the executable that was installed with the package."""
    for file in files("stepwatch") or ():
        if file.parts[-2:] == ("bin", "stepwatch"):
            os.execv(str(file.locate()), ["stepwatch", *sys.argv[1:]])
    sys.exit("error: the stepwatch executable is missing; install the package again")


if __name__ == "__main__":
    main()
