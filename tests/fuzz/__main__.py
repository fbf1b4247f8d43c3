"""The long run, with the kernels' bounds checks on: `python -m tests.fuzz INPUTS [SEED [PYTEST OPTIONS]]`."""

import os
import subprocess
import sys

inputs, seed, *options = sys.argv[1:] if len(sys.argv) > 2 else [sys.argv[1], "0"]
environment = os.environ | {"FUZZ_INPUTS": inputs, "FUZZ_SEED": seed, "NUMBA_BOUNDSCHECK": "1"}
sys.exit(subprocess.call([sys.executable, "-m", "pytest", "-s", os.path.dirname(__file__), *options], env=environment))
