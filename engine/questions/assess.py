"""One model's evidence, information criteria and cross-validation, by whichever way was asked for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from engine.control import Control
from engine.errors import Caveat, ImproperPosterior, ImproperPrior, InvalidInput, NotConverged
from engine.evidence.estimators import APPROXIMATE_METHODS, ESTIMATORS, Evidence
from engine.evidence.loo import CrossValidation, leave_one_out, log_likelihood_by_row
from engine.evidence.prior import apart, whole_prior
from engine.graph.evaluate import evaluate
from engine.graph.nodes import inputs_under
from engine.language.program import Program
from engine.model import MaximumLikelihood, Model, Observations
from engine.posterior import Posterior, Simulation
from engine.sampled import SampledPosterior, sample_automatically
from engine.samplers.laplace import maximum_likelihood
from engine.samplers.peaks import survey
from engine.samplers.run import Interest
from engine.samplers.transforms import free_size

GROWTH = (4, 16)  # in draws, when `auto` is not content
GOOD_ERROR = 0.05  # of a log evidence: a Bayes factor is then good to 7%
MOST_FOR_CRITERIA = 200  # parameters; beyond this BIC means little, and the search for a peak outlasts the sampling


@dataclass
class Assessment:
    way: str
    evidence: Evidence
    method: str = "exact"
    peak: MaximumLikelihood | None = None
    cross_validation: CrossValidation | None = None
    warnings: list[Caveat] = field(default_factory=list)
    is_trusted: bool = True


def choose_way(model: Model, way: str, observations: Observations, is_solved: bool) -> str:
    """What `auto` comes to, having refused what cannot be done. `is_solved`: whether no sampler was asked for."""
    if way == "bic":
        if not observations.size > 0 or (model.is_exact and model.maximum_likelihood() is None):
            raise _no_bic()
        return way
    if model.has_improper_prior:
        advice = "Give a proper prior, or set `evidence` to `bic` for a rough comparison."
        raise ImproperPrior(f"Under an improper prior there is no evidence. {advice}", "model", "prior")
    if model.is_exact and (way == "exact" or (way == "auto" and is_solved)):
        return "exact"
    program = model.program()
    if not program.parameters:
        return "exact"
    if way == "exact":
        raise InvalidInput("This model has no exact evidence. Leave `evidence` out to estimate it.", "model")
    if way == "laplace" and whole_prior(program).log_mass is None:
        raise InvalidInput(
            "This model's prior has an unknown constant. Use `bridge`, which estimates that too.", "model"
        )
    if way == "laplace" and any(parameter.value.whole for parameter in program.parameters):
        raise InvalidInput("Laplace's approximation needs continuous parameters. Use `bridge`.", "model")
    return "bridge" if way == "auto" else way


def _no_bic() -> InvalidInput:
    return InvalidInput("This model has no BIC: its likelihood has no single peak, or its size is not known.", "model")


def assess_exactly(model: Model, simulation: Simulation) -> Assessment:
    if model.is_exact:
        posterior = model.solve(simulation)
        assert posterior.log_evidence is not None
        found = Assessment("exact", Evidence(posterior.log_evidence, 0.0), peak=model.maximum_likelihood())
        pointwise = posterior.leave_one_out()
    else:  # with nothing unknown, the evidence is the likelihood, and no observation bears on another
        program = model.program()
        by_row, total = evaluate([log_likelihood_by_row(program), program.log_density], {})
        log_evidence, pointwise = float(total[0, 0]), by_row[:, 0]
        if not math.isfinite(log_evidence):
            raise InvalidInput("The data are impossible under this model.", "model")
        found = Assessment("exact", Evidence(log_evidence, 0.0), peak=MaximumLikelihood(log_evidence, 0))
    found.cross_validation = None if pointwise is None else CrossValidation(pointwise)
    return found


def assess_by_bic(model: Model, observations: Observations, simulation: Simulation) -> Assessment:
    peak = _peak(model, simulation, math.inf)
    if peak is None:
        raise _no_bic()
    return Assessment(
        "bic", Evidence(-peak.bic(observations.size) / 2, None), "exact" if model.is_exact else "laplace", peak
    )


def assess_by_laplace(model: Model, simulation: Simulation) -> Assessment:
    """On the unconstrained scale, where a posterior is as a rule nearer to normal, and has no bounds to cross."""
    found = survey(model.program(), np.random.default_rng(simulation.seed()), simulation.control)
    log_constant = model.log_constant() - (whole_prior(model.program()).log_mass or 0)
    evidence = Evidence(found.peak.log_mass + log_constant, None)
    peak = _peak(model, simulation, MOST_FOR_CRITERIA)
    return Assessment("laplace", evidence, "laplace", peak, None, list(found.doubts), not found.doubts)


def assess_by_draws(
    model: Model, way: str, fit: Callable[[], Posterior], simulation: Simulation, may_run_longer: bool
) -> Assessment:
    """If it `may_run_longer`, it does until the evidence is precise, and raises rather than give a doubtful one."""
    posterior = fit()
    assert isinstance(posterior, SampledPosterior)
    way = "importance" if posterior.method in APPROXIMATE_METHODS else way
    estimate = ESTIMATORS[way]
    evidence, sampling = estimate(posterior), posterior.sampling
    for growth in GROWTH if may_run_longer else ():
        if not evidence.doubt and ((evidence.error or 0) <= GOOD_ERROR or growth > GROWTH[0]):
            break
        longer = sampling._replace(draws=sampling.draws * growth)
        posterior = sample_automatically(posterior.program, longer, Interest())
        evidence = estimate(posterior)

    warnings = [each for each in posterior.warnings if each["code"] not in ("missing-moment", "undefined-value")]
    evidence = _over_prior_constant(evidence, posterior, estimate, warnings)
    if evidence.doubt:
        message = f"The evidence cannot be trusted: {evidence.doubt}."
        if may_run_longer or not math.isfinite(evidence.log_value):
            raise NotConverged(f"{message} Ask for more `draws`, or simplify the model.", {"converged": False})
        warnings.append({"code": "unreliable-evidence", "message": f"{message} Ask for more `draws`."})
    # Where the program only stands in for the likelihood, its rows are not the observations.
    has_own_rows = model.observations().form == "values" and not model.log_constant()
    cross_validation = leave_one_out(posterior) if has_own_rows else None
    if cross_validation and cross_validation.unreliable:
        message = f"`elpd_loo` is too high: {cross_validation.unreliable} row(s) sway the fit too much to be left out."
        warnings.append({"code": "unreliable-loo", "message": message})
    return Assessment(
        way,
        evidence._replace(log_value=evidence.log_value + model.log_constant()),
        posterior.method,
        _peak(model, simulation, MOST_FOR_CRITERIA),
        cross_validation,
        warnings,
        not evidence.doubt and (posterior.diagnostics or {}).get("converged", True),
    )


def _over_prior_constant(
    evidence: Evidence,
    posterior: SampledPosterior,
    estimate: Callable[[SampledPosterior], Evidence],
    warnings: list[Caveat],
) -> Evidence:
    """A prior that is cut off, is ordered or has `target` terms may not integrate to 1 as it is written."""
    prior, log_mass = whole_prior(posterior.program)
    if prior.targets:
        message = "`target` terms were taken as part of the prior. The evidence is of the `observed` columns alone."
        warnings.append({"code": "target-in-prior", "message": message})
    if log_mass is None:
        constant = estimate(sample_automatically(prior, apart(posterior.sampling), Interest()))
    else:
        constant = Evidence(log_mass, 0.0)
    error = math.hypot(evidence.error or 0, constant.error or 0)
    return Evidence(evidence.log_value - constant.log_value, error, evidence.doubt or constant.doubt)


def _peak(model: Model, simulation: Simulation, most_parameters: float) -> MaximumLikelihood | None:
    if model.is_exact:
        return model.maximum_likelihood()
    program = model.program()
    if not program.parameters:
        return assess_exactly(model, simulation).peak
    size = sum(map(free_size, program.parameters))
    if size > most_parameters or not _may_have_peak(program):
        return None
    return _climbed(program, size, simulation.seed(), simulation.control)


def _may_have_peak(program: Program) -> bool:
    is_smooth = not any(parameter.value.whole for parameter in program.parameters)
    return is_smooth and len(inputs_under(program.log_likelihood)) == len(program.parameters)


def _climbed(program: Program, size: int, seed: int, control: Control) -> MaximumLikelihood | None:
    try:
        peak = maximum_likelihood(survey(program, np.random.default_rng(seed), control), control)
    except NotConverged, ImproperPosterior:
        return None
    return None if peak is None else MaximumLikelihood(peak.log_density, size)
