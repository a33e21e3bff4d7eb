"""`priorchain`, after a line of Python that changes its surroundings."""

import sys

from priorchain.cli import main

exec(sys.argv.pop(1))
main()
