"""``python -m hazreg`` is the command ``hazreg``."""

import sys

from .cli import main

sys.exit(main())
