"""Requests a second of the exact routes, as ratios to an empty FastAPI route and to the usual libraries.

    python -m benchmarks.exact [SECONDS FOR EACH ROUTE]

Each server is one process. No two requests of a run are alike until `BODIES` have been sent, and nothing is cached.
"""

import contextlib
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import httpx

from benchmarks.wrk import requests_per_second
from tests.support.servers import ROOT, free_port, live_server, wait_until

BODIES = 20_000
BATCH = 1_000
Body = dict[str, Any]
rng = random.Random(1)


def counts() -> Body:
    """From ten trials to a million, at rates from 0.5% to 50%."""
    trials = round(10 ** rng.uniform(1, 6))
    return {"successes": round(trials * 10 ** rng.uniform(-2.3, -0.3)), "trials": trials}


def two_arms() -> tuple[Body, Body]:
    control = counts()
    return control, control | {"successes": round(control["successes"] * rng.uniform(0.9, 1.1))}


def measurements(count: int = 20) -> list[float]:
    return [round(rng.lognormvariate(1, 0.3), 3) for _ in range(count)]


def events() -> Body:
    return {"values": [rng.randrange(12) for _ in range(20)]}


def binomial() -> Body:
    return {"type": "binomial", "prior": {"type": "beta", "alpha": 1, "beta": 1}, "data": counts()}


def poisson(data: Body) -> Body:
    return {"type": "poisson", "prior": {"type": "gamma", "shape": 2, "rate": 1}, "data": data}


def effect_size() -> Body:
    return {"type": "effect_size", "data": {"t": rng.gauss(1, 2), "n1": rng.randrange(5, 500), "n2": 40}}


def correlation() -> Body:
    return {"type": "correlation", "data": {"r": rng.uniform(-0.9, 0.9), "n": rng.randrange(5, 500)}}


def mvnormal() -> Body:
    return {"type": "mvnormal", "data": {"rows": [measurements(3) for _ in range(20)]}}


def comparison() -> Body:
    data = events()
    return {"models": [{"model": poisson(data)}, {"model": {"type": "geometric", "data": data}}]}


def ab_test() -> Body:
    arms = [{"name": name, "data": data} for name, data in zip("AB", two_arms(), strict=True)]
    return {"metric": "conversion", "arms": arms}


class Route(NamedTuple):
    title: str
    path: str
    body: Callable[[], Body]
    against: str = "empty route"
    target: float | None = None
    items: int = 1


def posterior_of(title: str, model: Callable[[], Body], **fields: Any) -> Route:
    return Route(f"posterior, {title}", "/v1/posterior", lambda: {"model": model(), **fields})


def hypothesis_test(title: str, model: Callable[[], Body], null: str) -> Route:
    return Route(f"test, {title}", "/v1/test", lambda: {"model": model(), "null_hypothesis": null})


PEERS = [
    Route("empty route", "/empty", counts),
    Route("scipy.stats", "/scipy", counts),
    Route("bayesian-testing", "/bayesian-testing", lambda: dict(zip(("control", "variant"), two_arms(), strict=True))),
]
ROUTES = [
    posterior_of("binomial", binomial)._replace(target=0.5),
    Route(
        "batch of 1,000 posteriors",
        "/v1/batch/posterior",
        lambda: {"items": [{"model": binomial()} for _ in range(BATCH)]},
        target=2,
        items=BATCH,
    ),
    Route("ab-test, two arms", "/v1/ab-test", ab_test, against="bayesian-testing", target=5),
    posterior_of("poisson", lambda: poisson(events())),
    posterior_of("normal", lambda: {"type": "normal", "data": {"values": measurements()}}),
    posterior_of("multinomial of 5", lambda: {"type": "multinomial", "data": {"counts": events()["values"][:5]}}),
    posterior_of("mvnormal of 3", mvnormal),
    posterior_of("effect_size", effect_size),
    posterior_of("correlation", correlation),
    posterior_of("binomial with log odds", binomial, quantities={"log_odds": "logit(p)"}),
    Route("sample, binomial, 4,000 draws", "/v1/sample", lambda: {"model": binomial()}),
    Route("predict, binomial", "/v1/predict", lambda: {"model": binomial(), "new": {"trials": 20}, "at": [3]}),
    Route("predict, poisson", "/v1/predict", lambda: {"model": poisson(events()), "at": [3]}),
    hypothesis_test("binomial, point", binomial, "p == 0.1"),
    hypothesis_test("binomial, one-sided", binomial, "p < 0.1"),
    hypothesis_test("effect_size, point", effect_size, "effect == 0"),
    hypothesis_test("correlation, interval", correlation, "abs(rho) < 0.1"),
    Route("compare, two models", "/v1/compare", comparison),
]


@contextlib.contextmanager
def floor_server() -> Iterator[str]:
    port = free_port()
    command = ["uvicorn", "benchmarks.floor_app:app", f"--port={port}", "--no-access-log", "--log-level=warning"]
    url = f"http://127.0.0.1:{port}"

    def answers() -> bool:
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{url}/openapi.json", trust_env=False).is_success
        return False

    with subprocess.Popen([sys.executable, "-m", *command], cwd=ROOT) as process:
        try:
            wait_until(answers)
            yield url
        finally:
            process.terminate()


def measure(url: str, route: Route, seconds: int) -> float:
    bodies = (route.body() for _ in range(BODIES // route.items))
    connections = 16 if route.items == 1 else 2
    return route.items * requests_per_second(url + route.path, bodies, seconds, connections)


def main(seconds: int = 3) -> None:
    with floor_server() as url:
        peers = {route.title: measure(url, route, seconds) for route in PEERS}
    print("| Route | Answers a second | Ratio | To | Target |\n| --- | ---: | ---: | --- | --- |")
    for title, rate in peers.items():
        print(f"| FastAPI, {title} | {rate:,.0f} | {rate / peers['empty route']:.2f} | empty route | |")
    with live_server(workers=0) as server:
        for route in ROUTES:
            rate = measure(server.url, route, seconds)
            ratio = rate / peers[route.against]
            verdict = f"{route.target:g}, {'met' if ratio >= route.target else 'MISSED'}" if route.target else ""
            print(f"| {route.title} | {rate:,.0f} | {ratio:.2f} | {route.against} | {verdict} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
