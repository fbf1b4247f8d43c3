"""Conjugate priors in the model language, for running a family by simulation."""

from engine.distributions.continuous import Beta, Gamma, InverseGamma, Normal
from engine.distributions.power_tails import Pareto


def state_prior(name: str, prior: Beta | Gamma | InverseGamma | Normal | Pareto) -> list[str]:
    """An improper prior is a flat one times a power."""
    match prior:
        case Beta(alpha, beta) if prior.is_proper:
            return [f"{name} ~ beta({alpha}, {beta})"]
        case Gamma(shape, rate) if prior.is_proper:
            return [f"{name} ~ gamma({shape}, {rate})"]
        case InverseGamma(shape, scale) if prior.is_proper:
            return [f"{name} ~ inverse_gamma({shape}, {scale})"]
        case Pareto(shape, scale) if prior.is_proper:
            return [f"{name} ~ pareto({shape}, {scale})"]
        case Normal(mean, sd):
            return [f"{name} ~ normal({mean}, {sd})" if prior.is_proper else f"{name} ~ flat()"]
        case Beta(alpha, beta):
            terms = f"{alpha - 1} * log({name}) + {beta - 1} * log1p(-{name})"
            return [f"{name} ~ flat(lower=0, upper=1)", f"target += {terms}"]
    power = prior.shape - 1 if isinstance(prior, Gamma) else -prior.shape - 1
    return [f"{name} ~ flat(lower=0)", *([f"target += {power} * log({name})"] if power else [])]
