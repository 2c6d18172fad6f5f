"""`python -m arm_learning` is the `arm-learning` command."""

import sys

from arm_learning.cli.main import main

sys.exit(main())
