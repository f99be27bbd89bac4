"""The same as `pointops train`."""

import sys

from pointops.models.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
