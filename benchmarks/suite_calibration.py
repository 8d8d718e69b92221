"""Whether a group's intervals mean what they say, over simulated studies of Q-learners."""

from scipy.stats import kstest
from timing import command

import decisionsim

STUDIES = 400
COMMON = (
    "sweep task=fit_power agent=q_learning 'agent.population.alpha=[0.1,0.6]' "
    "'agent.population.beta=[2,10]' env.reverse_every=10 task.chains=2 task.iterations=4000 "
    f"replicates={STUDIES} backend.workers=1"
)
GROUPS, OF_BETA = "task.people=20 env.n_trials=40", "task.effect=0 task.other_effects=1"
CASES = {
    "no difference": f"{GROUPS} task.effect=0",
    "groups differ in beta": f"{GROUPS} {OF_BETA}",
    "conditions differ in beta": f"task.design=within task.people=12 env.n_trials=30 {OF_BETA}",
    "a covariate acts on beta": f"task.design=covariate {GROUPS} {OF_BETA}",
    "drawn from the priors": "task.truth=prior task.people=8 env.n_trials=30",
}


def figures():
    for number, (name, keys) in enumerate(CASES.items()):
        cost = command(f"{COMMON} {keys} seed={number} out=case{number}")
        converged = decisionsim.load(f"case{number}").to_pandas()["converged"]
        yield name, f"{len(converged)} studies, {cost.cpu:.0f} s", f"{converged.sum()} converged"
        terms = decisionsim.load(f"case{number}", "estimates").to_pandas()
        terms["covered"] = terms["true"].between(terms["low"], terms["high"])
        for (parameter, term), own in terms.groupby(["parameter", "term"], sort=False):
            what, covered = f"  {parameter}: {term}", 100 * own["covered"].mean()
            if "truth=prior" in keys:
                p = kstest(own["rank"], "uniform").pvalue
                yield what, f"ranks are uniform with p = {p:.3f}", f"{covered:.1f} % covered"
            elif not own["true"].any():
                yield what, f"{100 - covered:.2f} % exclude 0", "target: 2.5 to 7.5"
            elif term != "intercept" and not term.startswith("sd"):
                yield what, f"{covered:.2f} % covered", "target: 92 to 98"
