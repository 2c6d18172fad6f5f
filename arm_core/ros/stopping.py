"""The signals that ask a node, or the process that runs the nodes, to stop."""

import signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
