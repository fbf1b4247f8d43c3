"""What an evidence, a test of a point and an integral cost, as ratios to sampling the same posterior.

python -m benchmarks.evidence
"""

import time

import numpy as np

from benchmarks.posteriors import POSTERIORS
from tests.support.servers import live_server

NAMES = ("schools", "falcons", "radon", "mixture", "diamonds")  # those with proper priors, small to large
INTEGRAL_DRAWS = 1_000_000


def timed(client, operation, **body):
    """The quicker of two runs, in seconds, and the result."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        result = client.post(f"/v1/{operation}", json={"seed": 1, **body}).raise_for_status().json()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def report_models(client):
    print("| Posterior | `posterior`, s | Question | Time, as a ratio | Error of the log |")
    print("| --- | ---: | --- | ---: | ---: |")
    for name in NAMES:
        model = POSTERIORS[name]().model()
        fitting, fit = timed(client, "posterior", model=model)
        for way in ("bridge", "importance", "gelfand_dey"):
            seconds, result = timed(client, "compare", models=[{"model": model}] * 2, evidence=way)
            error = result["models"][0]["log_evidence_error"]
            print(f"| {name} | {fitting:.3f} | `{way}` and LOO, a model | {seconds / 2 / fitting:.1f} | {error:.3f} |")
        parameter, summary = next(iter(fit["parameters"].items()))
        null = f"{parameter} == {summary['interval']['upper']}"
        seconds, result = timed(client, "test", model=model, null_hypothesis=null)
        error = result["log_bayes_factor_10_error"]
        print(f"| {name} | {fitting:.3f} | `test` of a point | {seconds / fitting:.1f} | {error:.3f} |", flush=True)


def report_integral(client):
    body = {"expression": "z > 3", "statements": ["z ~ normal(0, 1)"], "proposal": ["z ~ normal(3, 1)"]}
    seconds, _ = timed(client, "integrate", draws=INTEGRAL_DRAWS, **body)
    start = time.perf_counter()
    z = np.random.default_rng(1).normal(3, 1, INTEGRAL_DRAWS)
    terms = (z > 3) * np.exp(((z - 3) ** 2 - z**2) / 2)
    terms.mean(), terms.std()
    ratio = seconds / (time.perf_counter() - start)
    print(f"\n`integrate`, {INTEGRAL_DRAWS:,} draws: {seconds:.3f} s, {ratio:.1f} × a NumPy script that checks nothing")


if __name__ == "__main__":
    with live_server(workers=0) as server:
        report_models(server.client)
        report_integral(server.client)
