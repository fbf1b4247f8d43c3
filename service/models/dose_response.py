"""The `dose_response` model."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from engine.errors import InvalidInput
from engine.families.dose_response import DoseResponse
from service.models.base import ModelSchema
from service.models.numbers import Many, Real, check_length
from service.models.priors import FlatPrior
from service.operations.base import Context
from service.schema import Count, RequestSchema

MOST_DOSES = 2_000


class DoseResponseData(RequestSchema):
    """Trials at each dose, in any order. A dose may be repeated."""

    doses: Annotated[Many[Real], Field(min_length=1)]
    """The doses that were tried."""
    events: Many[Count] | None = None
    """At each dose, how many trials had the event that becomes likelier with dose: deaths, not survivors."""
    trials: Many[Count] | None = None
    """How many trials there were at each dose."""


class DoseResponseModel(ModelSchema):
    """Rates that rise with dose. The parameters are `p[dose]`, and `ld50`: the least dose with a rate of ½ or more."""

    type: Literal["dose_response"]
    prior: FlatPrior | None = None
    """Always uniform on rising rates."""
    data: DoseResponseData
    """For the prior alone, give only the `doses`."""

    def build(self, context: Context) -> DoseResponse:
        data = self.data
        if (data.events is None) != (data.trials is None):
            raise InvalidInput("Give both `events` and `trials`, or neither.", "data")
        check_length(data.events, len(data.doses), "data", "events")
        check_length(data.trials, len(data.doses), "data", "trials")
        if len(data.doses) > context.limits.rows or len(set(data.doses)) > MOST_DOSES:
            limits = f"{MOST_DOSES:,} different doses, in {context.limits.rows:,} entries"
            raise InvalidInput(f"There are too many doses: the limit is {limits}.", "data", "doses")
        doses = np.array(data.doses, float)
        events, trials = (np.array(counts or [0] * len(doses), float) for counts in (data.events, data.trials))
        if (events > trials).any():
            raise InvalidInput("There are more events than trials.", "data", "events", int(np.argmax(events > trials)))
        return DoseResponse(doses, events, trials)
