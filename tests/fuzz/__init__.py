"""Generated requests, none of which may cause a 500, a hang or a crash. `python -m tests.fuzz N` runs N of them."""

import os

INPUTS = int(os.environ.get("FUZZ_INPUTS", 1500))
SEED = int(os.environ.get("FUZZ_SEED", 0))
