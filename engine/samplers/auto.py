"""The `auto` policy: keep trying until there is no reason for doubt, or say why there still is."""

from engine.control import Control
from engine.errors import NotConverged, TimeLimit
from engine.language.program import Program
from engine.samplers.run import FAR_APART, Interest, Run, Sampler, Verdict, judge

MOST_ROUNDS = 7


def until_converged(sampler: Sampler, program: Program, interest: Interest, control: Control) -> tuple[Run, Verdict]:
    run: Run | None = sampler.run()
    verdict, ending = None, "it had tried all that it can"
    try:
        for rounds in range(1, MOST_ROUNDS + 1):
            if run is None:
                break
            control.report(0.95, "summarising")
            verdict = judge(run, interest, control)
            verdict.diagnostics["rounds"] = rounds
            if not verdict.doubts:
                return run, verdict
            run = None  # frees the draws, unless the sampler will add to them
            run = sampler.retry(verdict) if rounds < MOST_ROUNDS else None
    except TimeLimit:
        if verdict is None:
            raise
        ending = "the time limit came first; a job, or a higher `time_limit_seconds`, gives it longer"
    assert verdict
    doubts = " ".join(doubt["message"] for doubt in verdict.doubts)
    detail = f"The simulation gave no answer that can be trusted, and {ending}. {doubts} {_advice(verdict, program)}"
    raise NotConverged(detail, verdict.diagnostics)


def _advice(verdict: Verdict, program: Program) -> str:
    if verdict.r_hat > FAR_APART:
        advice = (
            "The posterior may have separate peaks, or parameters that the data cannot tell apart. "
            "Order a mixture's components with `ordered=True`, fix a sign with `lower=0`, or use tighter priors."
        )
    elif verdict.has_doubt("divergences"):
        advice = (
            "The density has a wall or a narrow neck. Give each parameter the `lower=` and `upper=` that it must "
            "keep to, and use tighter priors on scales."
        )
    else:
        advice = "Use tighter priors, remove parameters that do the same job, or ask for more `draws`."
    return f"{advice} A flat prior may have left it improper." if program.may_be_improper else advice
