"""The columns that the tasks give."""

from typing import Literal

from decisionsim.contract.task import Output
from decisionsim.fitting.workflow import WIDER

MAX_RECORDED = 32
"""Options, and slots of memory, that the table of regressors has columns for."""


def _optional(doc: str, kind: Literal["float", "int", "str"] = "float") -> Output:
    return Output(kind, doc, optional=True)


MODEL = {"model": Output("str", "the agent's name, with any settings that are not its defaults")}
FIT = {
    "nll": Output("float", "negative log-likelihood at the estimates", "nats"),
    "nll_se": _optional("standard error of nll, if it is estimated by simulation"),
    "aic": Output("float", "2 nll + 2 free"),
    "bic": Output("float", "2 nll + free ln(trials)"),
    "ibic": _optional("with task.pool=group, this participant's part of the integrated BIC"),
    "loo": _optional("with task.pool=group, -2 log probability of their data, given the others'"),
    "pareto_k": Output("float", "loo is unreliable above 0.7", optional=True, summary=False),
    "cv": Output("float", "negative log-likelihood of the held-out trials", "nats", optional=True),
    "trials": Output("int", "trials with a choice", summary=False),
    "missed": Output("int", "trials without a choice, which add nothing to nll", summary=False),
    "free": Output("int", "parameters that were fitted", summary=False),
    "at_edge": Output("bool", "an estimate lies at an end of its range"),
    "converged": Output("bool", "the search settled and no rival beat it; or the chains mixed"),
    **MODEL,
    "parameters.name": Output("str", "each free parameter"),
    "parameters.estimate": Output("float"),
    "parameters.se": _optional("standard error; null at an edge, or if the data leave it open"),
    "parameters.at_edge": Output("bool"),
    **WIDER,
    "parameters.scale": Output("str", "linear, log or logit"),
    "parameters.group_median": _optional("with task.pool=group, of people with their predictors"),
    "parameters.group_low": _optional("its 2.5th percentile"),
    "parameters.group_high": _optional("its 97.5th percentile"),
    "folds.fold": Output("int", "from 0"),
    "folds.trained": Output("int", "the fold is fitted to this many first trials"),
    "folds.tested": Output("int", "and tested on this many that follow"),
    "folds.training_nll": Output("float", "negative log-likelihood of the first", "nats"),
    "folds.test_nll": Output("float", "negative log-likelihood of those that follow", "nats"),
}
TRIALS = {
    "trials.trial": _optional("its number in the table, or else in its block"),
    "trials.block": _optional("its value in the column env.block", "str"),
    "trials.choice": _optional("as the table spells it", "str"),
}
REGRESSORS = {
    **TRIALS,
    "trials.log_density": _optional("with task.trials=true, of a TrialModel's responses"),
    "trials.p_choice": _optional("with task.trials=true, the probability of the choice made"),
    **{f"trials.p_{n}": _optional(f"probability of option {n}") for n in range(MAX_RECORDED)},
    **{f"trials.memory_{n}": _optional(f"memory[{n}] at the choice") for n in range(MAX_RECORDED)},
}
EFFECTS = {
    "parameter": _optional("each free parameter", "str"),
    "term": _optional("the intercept, an effect, or the SD of people around them", "str"),
    "mean": _optional("of the posterior, in the logit of the position on the parameter's scale"),
    "sd": _optional("of the posterior"),
    "low": _optional("its 2.5th percentile"),
    "high": _optional("its 97.5th percentile"),
    "p_positive": _optional("the probability that it is above 0"),
    "rhat": _optional("the chains agree if it is below 1.01"),
    "ess": _optional("bulk effective sample size"),
    "value": _optional("in the parameter's units: the typical person's, or the change in that"),
    "value_low": _optional("its 2.5th percentile"),
    "value_high": _optional("its 97.5th percentile"),
    "prior_decides": Output("bool", "the prior has a large part in it", optional=True),
}
GROUP = {
    **MODEL,
    "participants": Output("int", "who shape the group", summary=False),
    "converged": Output("bool", "every R-hat is below 1.01, and every ESS above 400"),
    "rhat": _optional("the greatest, of the group's variables and each session's parameters"),
    "ess": _optional("likewise the least bulk effective sample size"),
    "iterations": _optional("of the longest chain", "int"),
    **{f"effects.{name}": output for name, output in EFFECTS.items()},
    "warnings.text": _optional("what speaks against trusting the fit", "str"),
    "draws": Output("bytes", "what decisionsim.posterior reads", optional=True),
    "fits": Output("bytes", "each session's outputs, as JSON"),
    "sample": Output("bytes", "some draws of each session's parameters, as JSON", optional=True),
}
BEHAVIOUR = {
    "mean_outcome": _optional("per trial"),
    "p_first": Output("proportion", "choices of option 0", optional=True),
    "p_repeat": Output("proportion", "choices that repeat the one before", optional=True),
    "p_repeat_after_high": Output("proportion", "repeats after a high outcome", optional=True),
    "p_repeat_after_low": Output("proportion", "repeats after a low outcome", optional=True),
}
SIMULATED = {
    **BEHAVIOUR,
    "p_best": Output("proportion", "choices of the bandit's best option", optional=True),
    **TRIALS,
    "trials.outcome": _optional("the world's answer"),
    "values.trial": _optional("of a TrialModel: the trial's place in the session, from 0", "int"),
    "values.name": _optional("each response, and each column that the model wrote", "str"),
    "values.value": _optional("options count from 0"),
}
CHECK = {
    **{name: output for name, output in SIMULATED.items() if name != "p_best"},
    **MODEL,
    "borrowed": Output("bool", "outcomes were drawn from the participant's own", summary=False),
    "statistics.name": _optional("each of the model's statistics", "str"),
    "statistics.real": _optional("of the participant's session"),
    "statistics.simulated": _optional("of this replicate"),
}
