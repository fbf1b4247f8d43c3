"""`calibrate` against the NumPy and SciPy script that one would write for each design, and times of the other routes.

    python -m benchmarks.decisions

bayesd is timed over its whole HTTP request, on every core. Each script is vectorised over all the replications and
looks at once, and finds the same figures: coverage, bias, width, and how often and how soon the rule stops.
"""

import time
import tracemalloc
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import special

from engine.control import Control
from engine.limits import Limits
from service.operations.calibrate import CALIBRATE
from tests.support.servers import live_server

REPLICATIONS = 100_000
LOOKS = np.arange(1, 101) * 10
THRESHOLD = 0.975
TARGET = 2
TAILS = np.array([[0.025], [0.975]])
Body = dict[str, Any]


def ending(is_sure: Any, totals: Any) -> tuple[float, Any, Any]:
    """The share that stopped, and each replication's size and total where it ended."""
    stopped = is_sure.any(axis=1)
    look = np.where(stopped, is_sure.argmax(axis=1), len(LOOKS) - 1)
    return stopped.mean(), LOOKS[look], totals[np.arange(REPLICATIONS), look]


def figures(stopped: float, n: Any, truth: float, means: Any, interval: Any) -> Body:
    lower, upper = interval
    coverage = ((lower <= truth) & (truth <= upper)).mean()
    others = {"bias": means.mean() - truth, "width": (upper - lower).mean(), "mean_size": n.mean()}
    return {"stop_probability": stopped, "coverage": coverage, **others}


def binomial_script(rng: np.random.Generator) -> Body:
    totals = rng.binomial(10, 0.3, (REPLICATIONS, len(LOOKS))).cumsum(axis=1)
    stopped, n, k = ending(special.betainc(1 + totals, 1 + LOOKS - totals, 0.3) <= 1 - THRESHOLD, totals)
    return figures(stopped, n, 0.3, (1 + k) / (2 + n), special.betaincinv(1 + k, 1 + n - k, TAILS))


def poisson_script(rng: np.random.Generator) -> Body:
    totals = rng.poisson(10 * 0.5, (REPLICATIONS, len(LOOKS))).cumsum(axis=1)
    stopped, n, k = ending(special.gammainc(0.5 + totals, LOOKS * 0.5) <= 1 - THRESHOLD, totals)
    return figures(stopped, n, 0.5, (0.5 + k) / n, special.gammaincinv(0.5 + k, TAILS) / n)


def normal_script(rng: np.random.Generator) -> Body:
    totals = rng.normal(0, np.sqrt(10), (REPLICATIONS, len(LOOKS))).cumsum(axis=1)
    stopped, n, total = ending(special.ndtr(totals / np.sqrt(LOOKS)) >= THRESHOLD, totals)
    return figures(stopped, n, 0, total / n, total / n + special.ndtri(TAILS) / np.sqrt(n))


def design(hypothesis: str, **fields: Any) -> Body:
    stop = {"hypothesis": hypothesis, "probability": THRESHOLD}
    return {"looks": LOOKS.tolist(), "stop_when": stop, "replications": REPLICATIONS, "seed": 1, **fields}


DESIGNS: dict[str, tuple[Body, Callable[[np.random.Generator], Body]]] = {
    "binomial": (design("p > 0.3", model={"type": "binomial"}, truth={"p": 0.3}), binomial_script),
    "poisson": (design("rate > 0.5", model={"type": "poisson"}, truth={"rate": 0.5}), poisson_script),
    "normal_mean": (design("mean > 0", model={"type": "normal_mean", "sd": 1}, truth={"mean": 0}), normal_script),
}

RATE = {"type": "binomial", "data": {"successes": 70, "trials": 150}}
STOCK = {"type": "expression", "expression": "2 * action - 5 * min(action, y)", "range": {"lower": 0, "upper": 900}}
THREE_RULES = [{"estimator": estimator} for estimator in ("mle", "bayes", "minimax")]
NO_DIFFERENCE = {"design": {"metric": "conversion"}, "truth": {"control": 0.3, "variant": 0.3}}


def arms(count: int, data: Callable[[int], Body]) -> list[Body]:
    return [{"name": str(index), "data": data(index)} for index in range(count)]


def conversions(count: int, trials: int) -> Body:
    return {"metric": "conversion", "arms": arms(count, lambda i: {"successes": trials // 5 + i, "trials": trials})}


TIMED: dict[str, tuple[str, Body]] = {
    "2 arms of 10 trials": ("ab-test", conversions(2, 10)),
    "2 arms of 10¹⁰ trials": ("ab-test", conversions(2, 10**10)),
    "100 arms": ("ab-test", conversions(100, 2000)),
    "choose among 10 arms": ("ab-test", conversions(10, 2000) | {"choose": 1}),
    "revenue, 2 arms": (
        "ab-test",
        {"metric": "revenue", "arms": arms(2, lambda i: {"visitors": 5000, "orders": 200 + i, "mean": 50, "sd": 20})},
    ),
    "squared loss": ("decide", {"model": RATE}),
    "absolute loss": ("decide", {"model": RATE, "loss": {"type": "absolute"}}),
    "stock to order": ("decide", {"model": RATE, "new": {"trials": 1000}, "loss": STOCK}),
    "3 rules, 10 trials": ("risk", {"model": {"type": "binomial"}, "size": 10, "rules": THREE_RULES}),
    "3 rules, 10⁹ trials": ("risk", {"model": {"type": "binomial"}, "size": 10**9, "rules": THREE_RULES}),
    "A/B design, 100,000 replications of 100 looks": ("calibrate", design("difference > 0", **NO_DIFFERENCE)),
}


def fastest(work: Callable[[], Any]) -> tuple[float, Any]:
    """The least of several times, for about two seconds and at least twice."""
    times: list[float] = []
    while len(times) < 2 or (sum(times) < 2 and len(times) < 200):
        start = time.perf_counter()
        outcome = work()
        times.append(time.perf_counter() - start)
    return min(times), outcome


def peak_megabytes(body: Body) -> float:
    work = CALIBRATE.prepare(CALIBRATE.request.model_validate(body), SimpleNamespace(limits=Limits()))
    work(Control())  # loads the kernels
    tracemalloc.start()
    work(Control())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    with live_server(workers=0) as server:

        def ask(operation: str, body: Body) -> Callable[[], Body]:
            return lambda: server.client.post(f"/v1/{operation}", json=body).raise_for_status().json()

        print(f"| {REPLICATIONS:,} replications of {len(LOOKS)} looks | bayesd, s | Script, s | Ratio | Target |")
        print("| --- | ---: | ---: | ---: | --- |")
        for name, (body, script) in DESIGNS.items():
            ours, result = fastest(ask("calibrate", body))
            theirs, expected = fastest(lambda run=script: run(np.random.default_rng(2)))
            for figure, value in expected.items():
                assert abs(result[figure] - value) < 6 * result[f"{figure}_error"], f"{name} differs in {figure}"
            verdict = "met" if theirs / ours >= TARGET else "MISSED"
            print(f"| {name} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.1f} | {TARGET}, {verdict} |", flush=True)

        print("\n| Operation | Request | Milliseconds, with the client's own |\n| --- | --- | ---: |")
        for title, (operation, body) in TIMED.items():
            print(f"| {operation} | {title} | {1000 * fastest(ask(operation, body))[0]:,.1f} |", flush=True)

    print("\n| Replications of the binomial design | Peak MB allocated |\n| ---: | ---: |")
    for count in (REPLICATIONS, 10 * REPLICATIONS):
        print(f"| {count:,} | {peak_megabytes(DESIGNS['binomial'][0] | {'replications': count}):.1f} |")


if __name__ == "__main__":
    main()
