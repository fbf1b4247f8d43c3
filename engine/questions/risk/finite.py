"""Decision problems with finitely many states, outcomes and actions.

`likelihood` has shape (state, outcome) and `losses` (state, action). A rule has shape (outcome, action) and gives the
chance of each action on each outcome, so that randomised and deterministic rules are one thing.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from engine.arrays import Floats, Integers
from engine.control import Control
from engine.errors import InvalidInput

MOST_OUTCOMES = 20_000  # of a sample of several observations
MOST_LISTED_RULES = 5_000  # deterministic rules, whose number is actions to the power of outcomes
TIE = 1e-9  # risks closer than this share of the losses' range are equal


class Minimax(NamedTuple):
    rule: Floats
    risk: float
    least_favourable_prior: Floats


def repeat_experiment(likelihood: Floats, size: int) -> tuple[Integers, Floats]:
    """The ways for `size` observations to fall, as counts of shape (way, outcome), and the likelihood of each."""
    outcomes = likelihood.shape[1]
    if size == 1:
        return np.eye(outcomes, dtype=np.int64), likelihood
    if math.comb(size + outcomes - 1, outcomes - 1) > MOST_OUTCOMES:
        raise InvalidInput(f"So many observations can fall in over {MOST_OUTCOMES:,} ways, too many to list.", "size")
    dividers = np.array(list(itertools.combinations(range(size + outcomes - 1), outcomes - 1)), dtype=np.int64)[::-1]
    counts = np.diff(dividers, prepend=-1, append=size + outcomes - 1) - 1
    log_ways = gammaln(size + 1) - gammaln(counts + 1).sum(axis=1)
    return counts, np.exp(log_ways + np.array([xlogy(counts, row).sum(axis=1) for row in likelihood]))


def deterministic(actions: Integers, losses: Floats) -> Floats:
    return np.eye(losses.shape[1])[actions]


def rule_risks(rule: Floats, likelihood: Floats, losses: Floats) -> Floats:
    """The expected loss in each state. Leading axes of `rule` carry through."""
    return np.asarray(((likelihood @ rule) * losses).sum(axis=-1))


def bayes_actions(prior: Floats, likelihood: Floats, losses: Floats) -> Integers:
    return np.asarray(((prior[:, None] * likelihood).T @ losses).argmin(axis=1))


def _unit_range(losses: Floats) -> Floats:
    """The solver's tolerances are absolute, and rules do not depend on the losses' units."""
    return np.asarray((losses - losses.min()) / (np.ptp(losses) or 1.0))


def _least_excess(likelihood: Floats, losses: Floats, ceiling: Floats, slack: Floats) -> tuple[Floats, float, Floats]:
    """Minimise Σ excess over rules with risks ≤ ceiling + slack @ excess: the rule, the sum, and the states' prices.

    One excess shared by all states is free in sign; excesses of their own are at most zero.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    (states, outcomes), actions, excesses = likelihood.shape, losses.shape[1], slack.shape[1]
    risks = (likelihood[:, :, None] * losses[:, None, :]).reshape(states, -1)
    one_action = sparse.kron(sparse.eye(outcomes), np.ones((1, actions)))
    solution = linprog(
        np.r_[np.zeros(outcomes * actions), np.ones(excesses)],
        A_ub=np.hstack([risks, -slack]),
        b_ub=ceiling,
        A_eq=sparse.hstack([one_action, sparse.csr_matrix((outcomes, excesses))]),
        b_eq=np.ones(outcomes),
        bounds=[(0, 1)] * (outcomes * actions) + [(None, None if excesses == 1 else TIE)] * excesses,
    )
    if not solution.success:
        raise InvalidInput("The likelihoods or losses span too many orders of magnitude to compare rules.", "loss")
    rule = solution.x[:-excesses].reshape(outcomes, actions).clip(0, 1)
    return rule, solution.fun, np.abs(solution.ineqlin.marginals)


def minimax_rule(likelihood: Floats, losses: Floats) -> Minimax:
    """By linear programming, whose dual solution is the least favourable prior."""
    states = len(losses)
    rule, _, prior = _least_excess(likelihood, _unit_range(losses), np.zeros(states), np.ones((states, 1)))
    return Minimax(rule, float(rule_risks(rule, likelihood, losses).max()), prior)


def every_rule(likelihood: Floats, losses: Floats) -> tuple[Integers, Floats] | None:
    """The actions (rule, outcome) and risks (rule, state) of all deterministic rules, unless there are too many."""
    outcomes, actions = likelihood.shape[1], losses.shape[1]
    if outcomes * math.log(actions) > math.log(MOST_LISTED_RULES):
        return None
    rules = np.array(list(itertools.product(range(actions), repeat=outcomes)))
    return rules, rule_risks(deterministic(rules, losses), likelihood, losses)


def admissible(rules: Integers, likelihood: Floats, losses: Floats, control: Control) -> list[int]:
    """Which of `rules` no other rule, even a randomised one, matches in every state and beats in one."""
    losses = _unit_range(losses)
    risks = rule_risks(deterministic(rules, losses), likelihood, losses)
    found = []
    for index, own in enumerate(risks):
        control.check()
        beaten = ((risks <= own + TIE).all(axis=1) & (risks < own - TIE).any(axis=1)).any()
        # The programme's own slack of TIE in each state can be traded for a larger gain in another.
        if not beaten and _least_excess(likelihood, losses, own, np.eye(len(own)))[1] > -1e3 * TIE:
            found.append(index)
    return found
