"""Prometheus metrics of this process's requests."""

from functools import cache

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, disable_created_metrics

disable_created_metrics()

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_REQUESTS = Histogram(
    "bayesd_request_seconds",
    "Time to answer an HTTP request. Its count is the number of requests.",
    ["method", "route", "status"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
    registry=REGISTRY,
)


@cache
def request_timer(method: str, route: str, status: int) -> Histogram:
    return _REQUESTS.labels(method, route, status)
