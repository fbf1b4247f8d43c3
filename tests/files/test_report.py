"""The report and the reference, as a person sees them in Chromium."""

import json
import re

import numpy as np
import pytest

from service.models.examples import MODEL_EXAMPLES
from service.report.wording import number, percent
from tests.files.schools import SCHOOLS
from tests.support.jobs import finished, run_job, submit

ATTACK = '</text></svg><script>document.title="owned"</script><img src=x>$\\frac$'
UNSAMPLED = ("finite",)


def report(client, operation, body, name=None):
    job = run_job(client, operation, body, name)
    reply = client.get(f"/v1/jobs/{job['id']}/report")
    assert reply.headers["content-type"] == "text/html; charset=utf-8"
    return job, reply.text


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page from a file, as whoever it was forwarded to would. It may fetch nothing and log nothing."""
    page = browser.new_page(viewport={"width": 960, "height": 700})
    events = []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))

    def show(html):
        path = tmp_path / "report.html"
        path.write_text(html)
        page.goto(path.as_uri())
        assert events == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= 960
        assert all(plot.bounding_box()["height"] > 80 for plot in page.locator("svg").all())
        return page

    yield show
    page.close()


def plots_of(page):
    return [plot.get_attribute("aria-label") for plot in page.get_by_role("img").all()]


def test_a_sampled_model(client, show):
    job, html = report(client, "sample", {"model": SCHOOLS, "seed": 1})
    page = show(html)
    assert plots_of(page) == [
        "Prior against posterior",
        "Each value of effect",
        "The data against the posterior predictive",
        "Traces and ranks",
    ]
    assert "passed its checks" in page.get_by_label("Verdict").inner_text()
    assert "effect[school] ~ normal(mu, tau)" in page.inner_text("main")
    mean = page.locator("tr", has=page.get_by_role("rowheader", name="mu", exact=True)).locator("td").first
    assert float(mean.inner_text()) == pytest.approx(job["result"]["sample"]["parameters"]["mu"]["mean"], abs=0.05)


def test_a_fit_that_did_not_converge_gives_no_findings(client):
    _, html = report(client, "sample", {"model": SCHOOLS, "method": {"type": "nuts", "draws": 20}, "seed": 1})
    assert re.findall(r'class="finding">(.*?)<', html) == ["Do not act on these numbers."]


def test_a_job_that_reused_a_fit_has_a_report(client):
    first = run_job(client, "sample", {"model": SCHOOLS, "seed": 1})
    _, html = report(client, "sample", {"job": first["id"], "quantities": {"gap": "effect[A] - effect[B]"}})
    assert "gap is about" in html
    assert "Traces and ranks" in html


def test_a_comparison_of_an_unnamed_model_and_a_job(client):
    coin = {"type": "binomial", "data": {"successes": 7, "trials": 15}}
    fit = run_job(client, "sample", {"model": coin})
    _, html = report(client, "compare", {"models": [{"model": coin}, {"job": fit["id"]}]})
    assert "The model 0" in html
    assert fit["id"] in html


def test_an_ab_test(client, show):
    arms = [{"name": name, "data": {"successes": n, "trials": 1}} for name, n in [("old", 0), ("new", 1)]]
    page = show(report(client, "ab-test", {"metric": "conversion", "arms": arms})[1])
    assert plots_of(page) == ["Which arm is the best?", "The value of each arm", "Lift over old"]
    verdict = page.get_by_label("Verdict").inner_text()
    assert "No arm is clearly the best. The likeliest is new, with a probability of 83.3%." in verdict


def test_risk_curves(client, show):
    rules = [{"name": name, "estimator": name} for name in ("mle", "minimax")]
    body = {"model": {"type": "binomial"}, "size": 9, "loss": {"type": "squared"}, "rules": rules}
    page = show(report(client, "risk", body | {"truths": [0.1, 0.5, 0.9]})[1])
    assert plots_of(page) == ["Risk curves"]
    assert "In the worst case, the rule minimax has the least risk, 0.0156" in page.get_by_label("Verdict").inner_text()


def test_ten_thousand_parameters_make_a_small_page_that_names_the_extremes(client, show):
    counts = np.random.default_rng(1).poisson(30, 10_000)
    counts[7777] = 500
    _, html = report(client, "posterior", {"model": {"type": "multinomial", "data": {"counts": counts.tolist()}}})
    page = show(html)
    assert len(html) < 400_000
    assert "p[7777]" in page.get_by_role("img", name="the lowest and the highest").text_content()
    assert "9,900 more rows" in page.inner_text("main")


def test_names_stay_text(client, show):
    data = {"counts": [3, 7, 10], "labels": [ATTACK, "$x^$", "<!--"]}
    page = show(report(client, "sample", {"model": {"type": "multinomial", "data": data}}, name=ATTACK)[1])
    assert page.locator("script, img").count() == 0
    assert page.inner_text("h1") == ATTACK
    assert "p[$x^$]" in page.get_by_role("img", name="Each value of p").text_content()


@pytest.mark.parametrize(
    "model",
    [
        {"type": "binomial"},
        {"type": "binomial", "prior": {"type": "beta", "alpha": 1e-3, "beta": 1e-3}},
        {"type": "binomial", "data": {"successes": 10**15, "trials": 10**15}},
        {"type": "poisson", "data": {"values": [0, 0, 0]}},
        {"type": "poisson", "data": {"values": [10**15, 0]}},
        {"type": "normal", "data": {"values": [1, 2]}},
        {"type": "normal", "data": {"values": [1e-50, 2e-50, 4e-50]}},
        {"type": "normal_mean", "sd": 1e-9, "data": {"values": [1e9, 1e9]}},
        {"type": "uniform", "data": {"values": [1e50]}},
        {"type": "dose_response", "data": {"doses": [0.5, 2.5], "events": [1, 2], "trials": [5, 5]}},
        {"type": "finite", "states": ["only"], "likelihood": [[1]]},
        {"type": "custom", "statements": ["x ~ cauchy(0, 1)", "c = 3", "far = exp(x)", "sign = x > 0"]},
        {"type": "custom", "statements": ["b[5] ~ normal(0, 1)", "c = 3"]},
    ],
    ids=json.dumps,
)
def test_extreme_fits_have_a_report(client, model):
    method = {"type": "nuts"} if model["type"] == "custom" else None
    _, html = report(client, "sample", {"model": model, "method": method, "seed": 1})
    assert 'class="finding"' in html


@pytest.mark.parametrize("title", [title for title, model in MODEL_EXAMPLES.items() if model["type"] not in UNSAMPLED])
def test_every_kind_of_model_has_a_report_when_sampled(client, title):
    body = {"model": MODEL_EXAMPLES[title], "method": {"type": "nuts", "draws": 200}, "seed": 1}
    assert "Traces and ranks" in report(client, "sample", body)[1]


def test_a_job_without_a_result_has_no_report(client):
    job_id = submit(client, "sample", {"model": SCHOOLS, "time_limit_seconds": 1e-6})
    assert finished(client, job_id)["status"] == "failed"
    assert client.get(f"/v1/jobs/{job_id}/report").status_code == 409


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (1e9 + 0.1234, 0.02, "1,000,000,000.123"),
        (-0.0004, 3, "0.0"),
        (1.23456e-12, 2e-15, "1.2346e-12"),
        (0.123456, None, "0.1235"),
        (None, 1, "–"),
    ],
)
def test_a_number_has_the_figures_that_its_spread_calls_for(value, spread, text):
    assert number(value, spread) == text


def test_a_probability_is_never_rounded_to_certainty():
    assert [percent(0.99999), percent(1e-9), percent(0.25)] == ["over 99.9%", "under 0.1%", "25.0%"]


def test_the_reference_runs_an_example_with_no_internet(browser, server):
    page = browser.new_page()
    elsewhere = []
    page.route(lambda url: not url.startswith(server.url), lambda route: (elsewhere.append(route), route.abort()))
    page.goto(f"{server.url}/docs")
    section = page.locator("#operations-operations-posterior")
    section.locator(".opblock-summary-control").click()
    with page.expect_response("**/v1/posterior") as reply:
        section.get_by_role("button", name="Execute").click()
    assert reply.value.json()["parameters"]["p"]["mean"] == pytest.approx(0.44)
    assert elsewhere == []
