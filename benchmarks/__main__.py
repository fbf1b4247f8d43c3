"""Runs every benchmark, or those named: `python -m benchmarks exact service`."""

import subprocess
import sys

# `soak` takes ten minutes, and runs only when it is named.
BENCHMARKS = (
    "race",
    "scale",
    "methods",
    "exact",
    "regression",
    "evidence",
    "decisions",
    "service",
    "files",
)

failed = []
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n## {name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
        failed.append(name)
sys.exit(f"These benchmarks did not finish: {', '.join(failed)}" if failed else 0)
