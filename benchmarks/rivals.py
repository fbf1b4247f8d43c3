"""The smallest effective sample size per second, for bayesd over HTTP and for the peers in their own environment."""

import json
import os
import signal
import statistics
import subprocess
import time
from typing import NamedTuple

from tests.support.servers import ROOT

PEERS_PYTHON = os.environ.get("PEERS_PYTHON", str(ROOT / "benchmarks" / ".venv" / "bin" / "python"))
PEERS = ("stanli", "nutpie")


class Timing(NamedTuple):
    mode: str
    rate: float  # the median over seeds
    first_answer: float  # seconds from a model that the system has not seen


def time_peer(peer, name, seeds, most_seconds):
    """Each of its modes that finished in time."""
    command = [PEERS_PYTHON, "-m", "benchmarks.peers", peer, name, str(seeds)]
    try:
        printed = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=most_seconds, check=True).stdout
    except subprocess.TimeoutExpired as late:
        printed = late.stdout or b""
    except subprocess.CalledProcessError as failure:
        if failure.returncode != -signal.SIGALRM:
            raise SystemExit(f"{peer} failed on {name}:\n{failure.stderr.decode()[-2000:]}") from None
        printed = failure.stdout
    return [Timing(**json.loads(line)) for line in printed.splitlines() if line.startswith(b"{")]


def best(timings):
    return max(timings, key=lambda timing: timing.rate, default=None)


def smallest_ess(result):
    return min(result["diagnostics"]["min_ess_bulk"], result["diagnostics"]["min_ess_tail"])


def time_bayesd(client, model, seeds, **fields):
    """On default settings, over the whole request. Returns the last result too."""
    rates, times = [], []
    for seed in range(1, seeds + 1):
        body = json.dumps({"model": model, "seed": seed, **fields}).encode()
        start = time.perf_counter()
        reply = client.post("/v1/posterior", content=body, headers={"content-type": "application/json"}, timeout=600)
        times.append(time.perf_counter() - start)
        assert reply.is_success, reply.text
        result = reply.json()
        rates.append(smallest_ess(result) / times[-1])
    return Timing("bayesd", statistics.median(rates), times[0]), result
