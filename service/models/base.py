"""What every model schema does, and what those of the conjugate families share."""

from abc import abstractmethod
from typing import Any

from engine.errors import InvalidInput, inside
from engine.families.base import ConjugateModel, Family
from engine.model import Model, Observations
from service.models.priors import ConjugatePrior
from service.operations.base import Context
from service.schema import RequestSchema

INSTANT_VALUES = 2_000  # data of this size are summarised in well under a millisecond


class ModelSchema(RequestSchema):
    @abstractmethod
    def build(self, context: Context) -> Model:
        """The engine's model. Makes every check that needs no inference; paths in refusals start inside the model."""

    def is_instant(self) -> bool:
        """Whether its exact posterior takes under a millisecond or so and reads no storage."""
        return False


class DataSchema(RequestSchema):
    """The data of an exact model."""

    @abstractmethod
    def size(self) -> int:
        """How many numbers it holds; zero if it amounts to no data."""

    @abstractmethod
    def statistics(self) -> Any:
        """The family's sufficient statistics. Only called if there are data."""

    @abstractmethod
    def observations(self) -> Observations: ...

    def check(self) -> None:
        """Refuse fields that contradict each other. Paths start inside the data."""

    def checked_size(self, context: Context) -> int:
        with inside("data"):
            self.check()
        size = self.size()
        if size > context.limits.rows:
            raise InvalidInput(f"The data hold {size:,} values, and the limit is {context.limits.rows:,}.", "data")
        return size


class ConjugateSchema(ModelSchema):
    """Subclasses narrow the two fields to their own family's."""

    prior: Any = None
    data: Any = None

    @abstractmethod
    def family(self) -> Family: ...

    def statistics(self, family: Any) -> Any:
        return self.data.statistics()

    def build(self, context: Context) -> ConjugateModel:
        data: DataSchema | None = self.data
        has_data = data is not None and data.checked_size(context) > 0
        family = self.family()
        with inside("prior"):
            prior = resolve_prior(self.prior, family)
        if data is not None and has_data:
            model = ConjugateModel(family, prior, self.statistics(family), data.observations)
        else:
            model = ConjugateModel(family, prior, family.no_data)
        model.check_proper()
        return model

    def is_instant(self) -> bool:
        return self.data is None or self.data.size() <= INSTANT_VALUES


def resolve_prior(prior: ConjugatePrior | None, family: Family) -> Any:
    """The engine's form of a prior as a request states it."""
    return family.default if prior is None else prior.belief(family)


def check_one_form(data: RequestSchema, *forms: tuple[str, ...]) -> None:
    """Refuse data unless they give all the fields of one form, and no others."""
    given = tuple([field for field, value in data.__dict__.items() if value is not None])
    if given not in forms:
        options = "; or ".join(", ".join(f"`{field}`" for field in form) for form in forms)
        raise InvalidInput(f"Give exactly these: {options}.")
