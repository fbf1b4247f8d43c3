"""An A/B test that has not been run yet, as `calibrate` takes it."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from engine.errors import ImproperPrior, InvalidInput, inside
from engine.families.base import ConjugateModel
from engine.families.sampling import Truth
from engine.limits import Limits
from engine.questions.calibrate.experiments import SimulatedArm
from engine.questions.studies.base import NEEDS_TRUTH, numbers, read_truth
from engine.questions.studies.exact import ConjugateStudy
from service.models.arms import PARTS, Experiment, NamedArm
from service.models.numbers import Scale


class PlannedArm(NamedArm):
    """One arm of a planned experiment."""


class Design(Experiment):
    """A two-arm experiment, analysed as `ab-test` would analyse it. Sizes count the observations in each arm."""

    arms: Annotated[list[PlannedArm], Field(min_length=2, max_length=2)] | None = None
    """The control and then the other arm. By default they are called `control` and `variant`."""
    sd: Scale | None = None
    """For `mean` and `revenue` with a stated truth, the true standard deviation of a measurement or an order."""

    def simulated_arms(self, truth: Mapping[str, Any] | None, limits: Limits) -> list[SimulatedArm]:
        arms = self.arms or [PlannedArm(name="control"), PlannedArm(name="variant")]
        with inside("design"):
            priors = self.priors(arms)
            if (self.sd is None) == (truth is not None and self.metric in ("mean", "revenue")):
                raise InvalidInput("Give this with a `truth` for `mean` and `revenue`, and not otherwise.", "sd")
            if truth is None and not all(belief.is_proper for beliefs in priors for belief in beliefs):
                raise ImproperPrior(NEEDS_TRUTH, "prior")
        if truth is not None and truth.keys() != {arm.name for arm in arms}:
            raise InvalidInput(f"Give the true value of `{arms[0].name}` and of `{arms[1].name}`.", "truth")
        simulated = []
        for arm, beliefs in zip(arms, priors, strict=True):
            parts = [
                ConjugateStudy(ConjugateModel(part.family, belief, part.family.no_data), limits)
                for part, belief in zip(PARTS[self.metric], beliefs, strict=True)
            ]
            with inside("truth"):
                truths = [None] * len(parts) if truth is None else self._truths(arm.name, truth[arm.name], parts)
            simulated.append(SimulatedArm(parts, truths))
        return simulated

    def _truths(self, name: str, stated: Any, parts: list[ConjugateStudy]) -> list[Any]:
        values = np.atleast_1d(numbers(stated, (2,) if len(parts) == 2 else (), name))
        if len(values) != len(parts):
            raise InvalidInput("For `revenue`, give the share who order and the mean order, as a list of two.", name)
        truths: list[Truth] = []
        for part, value in zip(parts, values.tolist(), strict=True):
            first, *others = part.model.variables
            with inside(name):
                truths.append(
                    part.complete(read_truth({first.name: value} | ({"sd": self.sd} if others else {}), part.model))
                )
        return truths
