"""Times each method on small and large models, and races `metropolis` against PyMC's."""

import numpy as np

from benchmarks.posteriors import POSTERIORS
from benchmarks.rivals import best, time_bayesd, time_peer
from tests.support.servers import live_server

METHODS = ("nuts", "metropolis", "independence", "gibbs", "importance", "laplace", "vi")
SIZES = ("kid_scores", "wells", "logistic_10000", "groups_100")
RACED = ("schools", "kid_scores", "autoregression", "mixture", "wells")
SEEDS = 3
MOST_SECONDS = 300
LEAST_RATIO = 20


def change_point(rows):
    t = np.arange(rows)
    y = np.random.default_rng(1).poisson(np.where(t < 0.4 * rows, 3, 2))
    rates = ["a ~ gamma(2, 1)", "b ~ gamma(2, 1)", "y ~ poisson(where(t < k, a, b))"]
    return [f"k ~ discrete_uniform(0, {rows - 1})", *rates], {"t": t.tolist(), "y": y.tolist()}


def class_labels(rows):
    rng = np.random.default_rng(2)
    y = rng.normal(np.where(rng.random(rows) < 0.3, 3, -1))
    priors = ["w ~ beta(1, 1)", "mu[2] ~ normal(0, 5, ordered=True)", "s ~ half_normal(2)"]
    return [*priors, f"z[{rows}] ~ bernoulli(w)", "y ~ normal(mu[z], s)"], {"y": y.tolist()}


DISCRETE = ((change_point, 100), (change_point, 100_000), (class_labels, 100), (class_labels, 5_000))


def cell(client, model, method):
    timing, result = time_bayesd(client, model, 1, method={"type": method}, time_limit_seconds=MOST_SECONDS)
    trust = "" if result["diagnostics"]["converged"] else ", in doubt"
    return f"{1000 * timing.first_answer:,.0f} ms ({timing.rate:,.0f}{trust})"


def time_methods(client):
    print("The whole request, and in brackets the smallest effective size per second.\n")
    print(f"| Method | {' | '.join(SIZES)} |\n| --- {'| ---: ' * len(SIZES)}|")
    models = [POSTERIORS[name]().model() for name in SIZES]
    for method in METHODS:
        cell(client, models[0], method)  # a method's first request may import a library
        print(f"| `{method}` | {' | '.join(cell(client, model, method) for model in models)} |", flush=True)
    print("\n| Discrete parameters | Rows | `auto` |\n| --- | ---: | ---: |")
    for simulate, rows in DISCRETE:
        statements, columns = simulate(rows)
        model = {"type": "custom", "statements": statements, "observed": ["y"], "data": {"columns": columns}}
        print(f"| {simulate.__name__} | {rows:,} | {cell(client, model, 'auto')} |", flush=True)


def race_metropolis(client):
    print("\n| Posterior | `metropolis` | PyMC's | Ratio |\n| --- | ---: | ---: | ---: |")
    ratios = []
    for name in RACED:
        ours, _ = time_bayesd(client, POSTERIORS[name]().model(), SEEDS, method={"type": "metropolis"})
        theirs = best(time_peer("pymc", name, SEEDS, MOST_SECONDS))
        if theirs is None:
            raise SystemExit(f"PyMC did not finish {name} in {MOST_SECONDS} s.")
        ratios.append(ours.rate / theirs.rate)
        print(f"| {name} | {ours.rate:,.0f} | {theirs.rate:,.0f} | **{ratios[-1]:,.0f}×** |", flush=True)
    print(f"\nWorst {min(ratios):,.0f}×; the target is {LEAST_RATIO}×.")


if __name__ == "__main__":
    with live_server(workers=0) as server:
        time_methods(server.client)
        race_metropolis(server.client)
