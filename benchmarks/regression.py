"""Formulas against the same models written by hand, and `predict` from a job against an exact `posterior`.

    python -m benchmarks.regression [SECONDS FOR EACH ROUTE]

Everything goes through one live server. A fit's time is the median over several seeds, from request to reply.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import httpx
import numpy as np
import orjson

from benchmarks.wrk import requests_per_second
from tests.support.installation import coin
from tests.support.jobs import run_job
from tests.support.servers import live_server

Body = dict[str, Any]
SIZES = ((200, 10), (20_000, 500))  # rows and sites
PLANS = ("free", "pro", "team")
NEW_ROWS = 1_000
SEEDS = 9

# The formula, its family, and what a person would write instead.
MODELS = (
    (
        "y ~ x + plan",
        "normal",
        "a ~ normal(0, 10); b ~ normal(0, 5); c[2] ~ normal(0, 5); s ~ half_normal(5);"
        'y ~ normal(a + b * x + c[0] * (plan == "pro") + c[1] * (plan == "team"), s)',
    ),
    (
        "won ~ x + (1 | site)",
        "bernoulli",
        "a ~ normal(0, 2.5); b ~ normal(0, 2.5); t ~ half_normal(2.5); u[site] ~ normal(0, t);"
        "won ~ bernoulli(inv_logit(a + b * x + u[site]))",
    ),
    (
        "y ~ x + (1 + x | site)",
        "normal",
        "a ~ normal(0, 10); b ~ normal(0, 5); t[2] ~ half_normal(5); R[2, 2] ~ lkj(2); s ~ half_normal(5);"
        "u[site, 2] ~ mvnormal(0, outer(t, t) * R); y ~ normal(a + u[site, 0] + (b + u[site, 1]) * x, s)",
    ),
)


def simulate(rows: int, sites: int, seed: int = 1) -> Body:
    rng = np.random.default_rng(seed)
    x, site, plan = rng.normal(1, 1, rows).round(3), rng.integers(0, sites, rows), rng.integers(0, 3, rows)
    mean = 0.5 * plan + rng.normal(0, 1, sites)[site] + rng.normal(0.5, 0.3, sites)[site] * x
    columns = {"y": rng.normal(mean).round(3), "won": 1 * (rng.logistic(mean) > 1), "x": x, "site": site}
    return {name: values.tolist() for name, values in (columns | {"plan": np.array(PLANS)[plan]}).items()}


def seconds(client: httpx.Client, path: str, bodies: list[Body]) -> float:
    times = []
    for body in bodies:
        content, start = orjson.dumps(body), time.perf_counter()
        client.post(path, content=content, headers={"Content-Type": "application/json"}).raise_for_status()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def fit_seconds(client: httpx.Client, models: list[Body]) -> list[float]:
    """The models take turns, so that a change in the machine's speed falls on them all."""
    times = [
        [seconds(client, "/v1/posterior", [{"model": model, "seed": seed}]) for model in models]
        for seed in range(SEEDS)
    ]
    return np.median(times, axis=0).tolist()


def fits(client: httpx.Client) -> Iterator[str]:
    """Against the statements that the result shows, which are the very same model, and against a person's."""
    yield "| Formula | Rows | ms | Over its own statements | Over those by hand |\n| --- | --- | --- | --- | --- |"
    for rows, sites in SIZES:
        data = {"columns": simulate(rows, sites)}
        for formula, family, by_hand in MODELS:
            model = {"type": "regression", "formula": formula, "family": family, "data": data}
            shown = client.post("/v1/posterior", json={"model": model}).raise_for_status().json()
            custom = {"type": "custom", "observed": shown["observed"], "data": data}
            twins = [custom | {"statements": each} for each in (shown["statements"], by_hand.split(";"))]
            own, *others = fit_seconds(client, [model, *twins])
            ratios = [f"{own / other:.2f}" for other in others]
            title = formula.replace("|", "\\|")
            yield f"| `{title}` | {rows:,} | {1e3 * own:.0f} | {' | '.join(ratios)} |"


def predictions(client: httpx.Client, url: str, duration: int) -> Iterator[str]:
    """One request at a time: by wrk, which adds next to nothing, and as a Python caller sees it."""

    def microseconds(path: str, bodies: list[Body]) -> tuple[float, float]:
        bare = 1e6 / requests_per_second(f"{url}/v1/{path}", bodies, duration, connections=1)
        return bare, 1e6 * seconds(client, f"/v1/{path}", bodies)

    counts = [{"successes": k % 97, "trials": 100 + k} for k in range(NEW_ROWS)]
    exact = microseconds("posterior", [{"model": {"type": "binomial", "data": data}} for data in counts])

    def line(title: str, times: tuple[float, float]) -> str:
        cells = (f"{own:.0f} | {own / unit:.1f}" for own, unit in zip(times, exact, strict=True))
        return f"| {title} | {' | '.join(cells)} |"

    yield "| Request | wrk, µs | Ratio | httpx, µs | Ratio |\n| --- | --- | --- | --- | --- |"
    yield line("Exact `posterior`", exact)
    for rows, sites in SIZES:
        data = {"columns": simulate(rows, sites)}
        model = {"type": "regression", "formula": "y ~ x + plan + (1 | site)", "data": data}
        run_job(client, "sample", {"model": model, "seed": 1}, name="fit")
        new = {
            name: values for name, values in simulate(NEW_ROWS, sites, seed=2).items() if name in ("x", "plan", "site")
        }
        singly = [{"rows": [dict(zip(new, row, strict=True))]} for row in zip(*new.values(), strict=True)]
        times = microseconds("predict", [{"job": "fit", "new": row} for row in singly])
        yield line(f"One row, from a fit of {rows:,} rows and {sites} sites", times)
    together = seconds(client, "/v1/predict", [{"job": "fit", "new": {"columns": new}}] * SEEDS)
    yield f"\nWith {NEW_ROWS:,} rows in one request, each takes {1e6 * together / NEW_ROWS:.0f} µs."


def main() -> None:
    with live_server(workers=1) as server:
        run_job(server.client, "sample", coin())  # or the pool would still be starting, on the same cores
        print(*fits(server.client), "", sep="\n", flush=True)
        print(*predictions(server.client, server.url, int(sys.argv[1]) if sys.argv[1:] else 5), sep="\n")


if __name__ == "__main__":
    main()
