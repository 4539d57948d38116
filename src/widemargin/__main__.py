"""`python -m widemargin`."""

import sys

from widemargin.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
