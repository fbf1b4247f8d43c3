"""The exact models of categories."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy import special

from engine.arrays import Floats
from engine.errors import InvalidInput
from engine.families.finite import Finite
from engine.families.multinomial import Multinomial
from engine.model import UNSTATED, Observations
from service.models.base import INSTANT_VALUES, ConjugateSchema, DataSchema, check_one_form
from service.models.numbers import MOST_CATEGORIES, Many, Real, Share, check_distinct, check_length, matrix, shares
from service.models.priors import CategoricalPrior, DirichletPrior, SharesPrior, StatePrior
from service.schema import Count

INSTANT_CATEGORIES = 20

Label = Annotated[str, Field(min_length=1, max_length=1_000)]


class MultinomialData(DataSchema):
    """How often each category came up."""

    counts: Annotated[Many[Count], Field(min_length=2, max_length=MOST_CATEGORIES)]
    """The count in each category."""
    labels: Many[Label] | None = None
    """The name of each category. Parameters are then `p[name]`, not `p[0]`."""

    def check(self) -> None:
        check_length(self.labels, len(self.counts), "labels")
        check_distinct(self.labels, "labels")

    def size(self) -> int:
        return len(self.counts) if any(self.counts) else 0

    def statistics(self) -> Floats:
        return np.array(self.counts, float)

    def observations(self) -> Observations:
        order = np.argsort(self.labels) if self.labels else slice(None)
        return Observations(self.statistics()[None, order], sum(self.counts), discrete=True, form="counts")


class MultinomialModel(ConjugateSchema):
    """Counts in categories, such as votes. The parameters are their shares, `p[0]` or `p[label]`."""

    type: Literal["multinomial"]
    prior: SharesPrior | None = None
    """By default flat: a Dirichlet with every alpha 1."""
    data: MultinomialData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> Multinomial:
        if not self._categories():
            raise InvalidInput("Give data or a `dirichlet` prior, to say how many categories there are.", "data")
        return Multinomial(self._categories(), tuple(self.data.labels) if self.data and self.data.labels else None)

    def is_instant(self) -> bool:
        return self._categories() <= INSTANT_CATEGORIES

    def _categories(self) -> int:
        if self.data is not None:
            return len(self.data.counts)
        return len(self.prior.alpha) if isinstance(self.prior, DirichletPrior) else 0


class FiniteData(DataSchema):
    """Either `outcomes` or `log_likelihoods`."""

    outcomes: Many[Count] | None = None
    """What was seen, independently each time, as indices into the columns of `likelihood`."""
    log_likelihoods: Annotated[Many[Real], Field(min_length=1, max_length=MOST_CATEGORIES)] | None = None
    """The log probability of all the data in each state."""

    def check(self) -> None:
        check_one_form(self, ("outcomes",), ("log_likelihoods",))

    def size(self) -> int:
        return len(self.outcomes or self.log_likelihoods or ())

    def statistics(self) -> Floats:
        """The log likelihoods, or the count of each outcome up to the highest seen."""
        return np.bincount(self.outcomes).astype(float) if self.outcomes else np.array(self.log_likelihoods)

    def observations(self) -> Observations:
        if self.outcomes is None:
            return Observations(np.empty(0), math.nan, discrete=True, form=UNSTATED)
        return Observations(np.array(self.outcomes, float), len(self.outcomes), discrete=True)


class FiniteModel(ConjugateSchema):
    """Which of a few states holds, such as a diagnosis. The parameter is `state`, an index counted from 0."""

    type: Literal["finite"]
    states: Annotated[Many[Label], Field(min_length=1, max_length=MOST_CATEGORIES)] | None = None
    """The name of each state. By default its index."""
    likelihood: Annotated[Many[Many[Share]], Field(min_length=1, max_length=MOST_CATEGORIES)] | None = None
    """The probability of each outcome in each state, as [state][outcome]. Each state's must sum to 1."""
    prior: StatePrior | None = None
    """By default every state is equally likely."""
    data: FiniteData | None = None
    """If left out, the answer is about the prior."""

    def family(self) -> Finite:
        count = self._state_count()
        if not count:
            raise InvalidInput("Give the states, or their `likelihood`.", "states")
        check_distinct(self.states, "states")
        check_length(self.likelihood, count, "likelihood")
        likelihood = None
        if self.likelihood:
            rows = matrix(self.likelihood, len(self.likelihood[0]), "likelihood")
            likelihood = np.array([shares(row, "likelihood", state) for state, row in enumerate(rows)])
        return Finite(self.states or [str(state) for state in range(count)], likelihood)

    def statistics(self, family: Finite) -> Floats:
        assert self.data is not None
        outcomes = self.data.outcomes
        if not outcomes:
            check_length(self.data.log_likelihoods, len(family.states), "data", "log_likelihoods")
            return self.data.statistics()
        if family.likelihood is None:
            raise InvalidInput("With `outcomes`, give the probability of each in each state.", "likelihood")
        known, highest = family.likelihood.shape[1], max(outcomes)
        if highest >= known:
            detail = f"There is no outcome {highest}: they run from 0 to {known - 1}."
            raise InvalidInput(detail, "data", "outcomes", outcomes.index(highest))
        return special.xlogy(self.data.statistics(), family.likelihood[:, : highest + 1]).sum(axis=1)

    def is_instant(self) -> bool:
        cells = sum(map(len, self.likelihood or ()))
        return self._state_count() <= 5 * INSTANT_CATEGORIES and cells <= INSTANT_VALUES and super().is_instant()

    def _state_count(self) -> int:
        stated = self.prior.probabilities if isinstance(self.prior, CategoricalPrior) else None
        return len(self.states or self.likelihood or stated or (self.data and self.data.log_likelihoods) or ())
