"""Uses the generated Python client. Prints what it saw, for the test to judge."""

import io
import json
import sys

from bayesd_client import Client, models
from bayesd_client.api.datasets import upload_dataset
from bayesd_client.api.jobs import get_draws, get_job, submit_sample
from bayesd_client.api.operations import ab_test, posterior
from bayesd_client.types import File

client = Client(sys.argv[1], raise_on_unexpected_status=True, httpx_args={"trust_env": False})


def binomial(prior, successes, trials):
    data = models.BinomialData(successes=successes, trials=trials)
    return models.PosteriorRequest(model=models.BinomialModel(type_="binomial", prior=prior, data=data), seed=2**53 - 1)


def arm(name, successes):
    return models.ObservedArm(name=name, data=models.ArmData(successes=successes, trials=1))


prior = models.BetaPrior(type_="beta", alpha=4, beta=6)
first = posterior.sync(client=client, body=binomial(prior, 7, 15))
second = posterior.sync(client=client, body=binomial(first.posterior, 1, 5))

experiment = models.AbTestRequest(metric=models.AbTestRequestMetric.CONVERSION, arms=[arm("old", 0), arm("new", 1)])
arms = ab_test.sync(client=client, body=experiment).arms

job = submit_sample.sync(client=client, body=binomial(prior, 7, 15))
job = get_job.sync(job.id, client=client, wait=60)
draws = get_draws.sync(job.id, client=client, parameters=["p"]).draws["p"]

problem = posterior.sync(client=client, body=binomial(prior, 16, 15))
dataset = upload_dataset.sync(client=client, body=File(io.BytesIO(b"x;y\n1,5;a\n2;b\n")))

seen = {
    "mean": first.parameters["p"].mean,
    "next_mean": second.parameters["p"].mean,
    "probability_best": arms[1].probability_best,
    "seed": job.result.sample.seed,
    "last_draw": draws[3][999],
    "problem": problem.code,
    "rows": dataset.rows,
}
print(json.dumps(seen))
