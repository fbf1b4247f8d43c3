"""Times stanli, nutpie or PyMC on one posterior, and prints JSON. Runs in the peers' own environment.

A peer is timed over its sampling and its summary table, with its model already built, in each of its modes.
"""

import json
import math
import os
import signal
import statistics
import sys
import time

import arviz
import numpy as np

from benchmarks.posteriors import POSTERIORS

MOST_ESS = 6_000  # of 4,000 draws; in the tails, it hardly passes their number
ESS_SECONDS = 3  # for working out the effective sizes, which is not timed


def stanli_modes(posterior):
    import stanli

    code, data = posterior.stan_program()
    model = stanli.Model(stan_code=code, data=data, fast_math=True)

    def sampler(metric):
        def sample(seed):
            fit = model.sample(chains=4, seed=seed, refresh=0, metric=metric)
            fit.summary()
            return (np.reshape(fit.draws(name), (4, -1)) for name in fit.names)

        return sample

    is_small = model.n_unconstrained <= 100  # a dense metric is many times slower on more
    return {metric: sampler(metric) for metric in ("dense_e", "diag_e")[not is_small :]}


def nutpie_modes(posterior):
    import nutpie
    import pymc

    with pymc.Model() as model:
        posterior.pymc(pymc, posterior.peer_data())
    names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]
    compiled = nutpie.compile_pymc_model(model)

    def sampler(adaptation):
        def sample(seed):
            options = {"chains": 4, "cores": os.cpu_count(), "progress_bar": False}
            trace = nutpie.sample(compiled, seed=seed, adaptation=adaptation, **options)
            arviz.summary(trace, var_names=names)
            return _chains_of(trace, names)

        return sample

    is_small = compiled.n_dim <= 500  # low rank takes minutes on more
    likeliest_first = ("low_rank", "diag") if compiled.n_dim <= 40 else ("diag", "low_rank")
    return {adaptation: sampler(adaptation) for adaptation in likeliest_first[: 1 + is_small]}


def pymc_metropolis(posterior):
    import pymc

    with pymc.Model() as model:
        posterior.pymc(pymc, posterior.peer_data())
        step = pymc.Metropolis()
    names = [variable.name for variable in (*model.free_RVs, *model.deterministics)]

    def sample(seed):
        # Ten times its default draws, so that starting its processes and warming up count for little.
        options = {"chains": 4, "cores": os.cpu_count(), "progressbar": False, "compute_convergence_checks": False}
        trace = pymc.sample(10_000, tune=1_000, step=step, model=model, random_seed=seed, **options)
        arviz.summary(trace, var_names=names)
        return _chains_of(trace, names)

    return {"Metropolis": sample}


def _chains_of(trace, names):
    arrays = (trace.posterior[name].values for name in names)
    return (chains for array in arrays for chains in array.reshape(4, array.shape[1], -1).transpose(2, 0, 1))


def timed(sample, seed):
    start = time.perf_counter()
    parameters = sample(seed)
    seconds = time.perf_counter() - start
    sizes = (min(arviz.ess(c, method="bulk"), arviz.ess(c, method="tail", prob=(0.05, 0.95))) for c in parameters)
    return float(min(sizes)) / seconds, seconds


def main(peer, name, seeds):
    posterior = POSTERIORS[name]()
    start = time.perf_counter()
    modes = {"stanli": stanli_modes, "nutpie": nutpie_modes, "pymc": pymc_metropolis}[peer](posterior)
    build_seconds = time.perf_counter() - start
    to_beat = 0.0
    for mode, sample in modes.items():  # a line each, so that a mode that runs out of time loses only itself
        if to_beat:  # the alarm ends this process once the mode is too slow to win, however well it mixes
            signal.alarm(math.ceil(int(seeds) * (MOST_ESS / to_beat + ESS_SECONDS)))
        rates, seconds = zip(*(timed(sample, seed) for seed in range(1, int(seeds) + 1)), strict=True)
        to_beat = statistics.median(rates)
        line = {"mode": f"{peer} {mode}", "rate": to_beat, "first_answer": build_seconds + seconds[0]}
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
