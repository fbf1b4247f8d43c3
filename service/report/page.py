"""A finished job as one HTML page. Importing this imports Matplotlib."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import jinja2

from engine.control import Control
from service import __version__
from service.answering import BY_NAME
from service.encoding import parse, to_json
from service.operations.requests import FitRequest
from service.report.figures import Figure, result_figures
from service.report.fit_figures import belief_figure, chain_figure, predictive_figures
from service.report.question import question_tables
from service.report.tables import result_tables
from service.report.verdict import Outcome, provenance, verdict_on
from service.storage.jobs import JobRow
from service.storage.storage import Storage

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
SHORT_TABLE = 25  # rows; longer tables go last
LEADING_TABLES = 2  # above the plots
WITHOUT_CHAINS = ("exact", "laplace", "vi", "importance")
FIT_SECONDS = 5  # for simulating the prior and new data; a plot that needs longer is left out


@cache
def _template() -> jinja2.Template:
    loader = jinja2.PackageLoader("service.report", "")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("page.html")


def render(job: JobRow, storage: Storage, control: Control) -> str:
    outcome = Outcome(job.operation, storage.jobs.request(job.id), storage.jobs.result(job.id))
    tables = result_tables(outcome.result, outcome.level)
    short = [table for table in tables if len(table.rows) <= SHORT_TABLE]
    finished = datetime.fromtimestamp(job.finished_at, UTC)
    return _template().render(
        title=job.name or BY_NAME["posterior" if job.operation == "sample" else job.operation].summary,
        subtitle=f"{job.operation} job {job.id}, finished {finished:%Y-%m-%d %H:%M} UTC",
        verdict=verdict_on(outcome),
        warnings=outcome.result["warnings"],
        leading_tables=short[:LEADING_TABLES],
        minor_tables=short[LEADING_TABLES:],
        long_tables=[table for table in tables if len(table.rows) > SHORT_TABLE],
        figures=list(_figures(job, outcome, storage, control)),
        question=question_tables(outcome),
        provenance=provenance(outcome.result),
        policy=POLICY,
        version=__version__,
    )


def _figures(job: JobRow, outcome: Outcome, storage: Storage, control: Control) -> Iterator[Figure]:
    method, has_draws = outcome.result["method"], job.operation == "sample"
    # A fit is at hand if the job stored it, or if solving it again is quick.
    if outcome.request.get("model") and (has_draws or (job.operation == "posterior" and method == "exact")):
        source = {"job": job.id} if has_draws else {"model": outcome.request["model"]}
        request = parse(FitRequest, to_json({**source, "seed": job.seed}))
        model, fit = request.plan(storage.context(job.owner, job.id))
        posterior = fit(replace(control, deadline=time.monotonic() + FIT_SECONDS))
        yield from belief_figure(model, posterior, outcome.result["parameters"])
        yield from result_figures(outcome)
        yield from predictive_figures(model, posterior)
    else:
        yield from result_figures(outcome)
        if job.operation in ("posterior", "sample"):
            yield Figure("More plots", "They are in the report of a `sample` job that is given the model.", None)
    if has_draws and method not in WITHOUT_CHAINS:
        yield from chain_figure(storage.draws(job.id), outcome.summaries)
