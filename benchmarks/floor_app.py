"""What exact answers are measured against: an empty FastAPI route, and the usual libraries behind one."""

from bayesian_testing.experiments import BinaryDataTest
from fastapi import FastAPI
from pydantic import BaseModel
from scipy import stats

app = FastAPI()


class Arm(BaseModel):
    successes: int
    trials: int


class TwoArms(BaseModel):
    control: Arm
    variant: Arm


@app.post("/empty")
async def empty(arm: Arm) -> Arm:
    return arm


@app.post("/scipy")
async def scipy_posterior(arm: Arm) -> dict[str, float]:
    """Less than bayesd gives: no mode, HDI or evidence."""
    posterior = stats.beta(arm.successes + 1, arm.trials - arm.successes + 1)
    lower, median, upper = posterior.ppf([0.025, 0.5, 0.975])
    return {"mean": posterior.mean(), "sd": posterior.std(), "median": median, "lower": lower, "upper": upper}


@app.post("/bayesian-testing")
async def bayesian_testing(arms: TwoArms) -> dict[str, float]:
    experiment = BinaryDataTest()
    for name, arm in arms:
        experiment.add_variant_data_agg(name, arm.trials, arm.successes)
    return {row["variant"]: row["prob_being_best"] for row in experiment.evaluate()}
