"""The simulator's tests plant faults that a real card would not survive."""

import os

collect_ignore_glob = [] if "GPUSIM_BUILD" in os.environ else ["*"]
