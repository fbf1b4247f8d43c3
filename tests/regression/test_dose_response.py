"""Rising rates, against exact rational integration and against rejection sampling."""

import numpy as np
import pytest
from scipy import special, stats

from tests.exact.asking import ask, close, ends, pointer, refusal, typed
from tests.regression.cases import assert_sampled, codes, each


def doses(events, trials, values=None):
    data = {"doses": values or list(range(1, len(events) + 1)), "events": events, "trials": [trials] * len(events)}
    return typed("dose_response", data=data)


DEATHS = [0, 0, 2, 2, 8, 10, 12, 14, 15, 14]
MEANS = [0.02461565135, 0.06283535808, 0.1435825413, 0.2323419707, 0.4909029431]
MEANS += [0.6438748639, 0.769324314, 0.8680827165, 0.925470607, 0.9566160929]


def test_the_worked_example(client):
    result = ask(client, "posterior", doses(DEATHS, 15))
    ld50 = result["parameters"]["ld50"]
    masses = [7.185547472e-17, 1.838544208e-11, 1.738877725e-06, 0.001625532931, 0.4688868574]
    masses += [0.4799280293, 0.04921163733, 0.0003461341564, 7.005119879e-08, 1.328107289e-12]
    assert list(ld50["probabilities"].values()) == close(masses)
    assert [ld50["mean"], ld50["sd"], ld50["mode"], *ends(ld50["interval"])] == close(
        [5.577760976, 0.5896741899, 6, 5, 7]
    )
    assert result["probability_no_ld50"] == close(7.20511463e-17)
    assert each(result, "mean", [f"p[{dose}]" for dose in range(1, 11)]) == close(MEANS)
    # Each count has probability 1/16 under its own uniform, and 0.718% of those posteriors' draws are in order.
    assert result["log_evidence"] == close(np.log(0.007180069033) + special.gammaln(11) - 10 * np.log(16))


def test_draws_and_sds_match_rejection_sampling_for_unsorted_and_repeated_doses(client):
    result = ask(
        client, "sample", doses([4, 1, 3, 2], 6, [0.5, 0.25, 2, 0.25]), method=typed("exact", draws=5_000), seed=1
    )
    free = np.random.default_rng(1).beta([4, 5, 4], [10, 3, 4], (400_000, 3))
    ordered = free[(np.diff(free) > 0).all(axis=1)]
    for name, reference in zip(["p[0.25]", "p[0.5]", "p[2]"], ordered.T, strict=True):
        assert result["parameters"][name]["sd"] == close(reference.std(), 0.01)
        assert stats.ks_2samp(np.ravel(result["draws"][name]), reference).pvalue > 0.001


def test_data_wholly_out_of_order_pool_to_one_rate(client):
    parameters = ask(client, "posterior", doses(list(range(990, 0, -20)), 1_000))["parameters"]
    assert 0.49 < parameters["p[1]"]["mean"] < 0.5 < parameters["p[50]"]["mean"] < 0.51
    assert parameters["p[25]"]["sd"] == close(0.5 / np.sqrt(50_000), 0.05)


def test_doses_that_are_all_too_low_draw_a_warning(client):
    result = ask(client, "posterior", doses([0], 3))
    assert (result["probability_no_ld50"], codes(result)) == (close(15 / 16), ["ld50-out-of-range"])


def test_a_sampler_agrees(client):
    parameters = ask(client, "posterior", doses(DEATHS, 15), method=typed("nuts"), seed=1)["parameters"]
    assert_sampled(parameters["p[5]"], MEANS[4])
    assert_sampled(parameters["ld50"], 5.577760976)


@pytest.mark.parametrize(("model", "place"), [(doses([1, 7], 5), "events/1"), (doses([1], 5, [1, 2]), "events")])
def test_bad_counts_are_refused(client, model, place):
    assert pointer(refusal(client, "posterior", model)) == f"/model/data/{place}"


def test_doses_alone_give_the_prior(client):
    parameters = ask(client, "posterior", typed("dose_response", data={"doses": [1, 2, 3]}))["parameters"]
    assert [parameters[f"p[{dose}]"]["mean"] for dose in (1, 2, 3)] == close([0.25, 0.5, 0.75])
    half_given = typed("dose_response", data={"doses": [1, 2], "trials": [5, 5]})
    assert pointer(refusal(client, "posterior", half_given)) == "/model/data"
