"""`python -m arm_cli` is the `arm-learning` command."""

import sys

from arm_cli.main import main

sys.exit(main())
