"""Built-in models run by a sampler must recover their exact posteriors."""

import pytest

from tests.exact.asking import (
    COIN,
    FAMILIES,
    FLAT,
    JEFFREYS,
    MEASUREMENTS,
    ROWS,
    ask,
    close,
    of_values,
    typed,
)

NUTS = typed("nuts")
STATED = {name: model for name, model in FAMILIES.items() if name != "finite"}
PROPER = STATED | {
    "count": COIN,
    "labels": FAMILIES["multinomial"] | {"data": {"counts": [3, 7, 10], "labels": ["z", "a b", "m"]}},
    "mean alone": FAMILIES["normal_mean"] | {"data": {"n": 8, "mean": 5.15}},
    "summary": FAMILIES["normal"] | {"data": {"n": 8, "mean": 5.15, "sd": 0.8}},
    "effect_size": typed("effect_size", data={"t": 2.4, "n1": 10, "n2": 12}),
    "correlation": typed("correlation", prior=typed("stretched_beta", kappa=0.5), data={"r": 0.6, "n": 12}),
}
OTHERS = {
    **{
        f"{name}, {prior['type']}": model | {"prior": prior}
        for name, model in STATED.items()
        for prior in (FLAT, JEFFREYS)
    },
    "normal, flat": of_values("normal", MEASUREMENTS * 2, FLAT),
    "normal_variance, flat": of_values("normal_variance", MEASUREMENTS * 2, FLAT, mean=5),
    **{
        f"{name}, {prior['type']}": FAMILIES[name] | {"prior": prior, "data": {"rows": ROWS * 3}}
        for name in ("mvnormal", "mvnormal_covariance")
        for prior in (FLAT, JEFFREYS)
    },
    "one column": typed("mvnormal", data={"rows": [[value] for value in MEASUREMENTS]}),
    "no data": FAMILIES["poisson"] | {"data": None},
    "no counts": FAMILIES["multinomial"] | {"data": {"counts": [0, 0, 0], "labels": ["z", "a", "m"]}},
}


@pytest.mark.parametrize("model", (PROPER | OTHERS).values(), ids=PROPER | OTHERS)
def test_nuts_recovers_the_exact_posterior(client, model):
    exact, sampled = (ask(client, "posterior", model, method=method, seed=1) for method in (None, NUTS))
    assert (sampled["method"], sampled["prior"]) == ("nuts", exact["prior"])
    for name, summary in exact["parameters"].items():
        found = sampled["parameters"][name]
        assert abs(found["median"] - summary["median"]) < 5 * summary["sd"] / found["ess_bulk"] ** 0.5
        widths = [each["interval"]["upper"] - each["interval"]["lower"] for each in (found, summary)]
        assert widths[0] == close(widths[1], 0.2)


def test_a_predictive_stays_in_closed_form(client):
    exact, overruled = (ask(client, "predict", COIN, method=method) for method in (None, NUTS))
    assert (overruled["method"], overruled["predictions"]) == ("exact", exact["predictions"])
    assert overruled["warnings"][0]["code"] == "solved-exactly"


def test_the_mean_is_predicted_from_the_samplers_draws(client):
    result = ask(client, "predict", COIN, method=NUTS, target="mean", new={"trials": 10}, at=[5], seed=1)
    [prediction] = result["predictions"]
    assert abs(prediction["mean"] - 4.4) < 4 * prediction["mcse"]
    assert prediction["points"][0]["cdf"] == pytest.approx(1 - 0.2706280947, abs=0.04)
