"""Matrices whose truth is known, for trying strategies out. The allocator never imports this."""

from .comparison import Trial, budget_saved, recorded_market, trial
from .experiments import experiment, low_rank_matrix
from .oracle import oracle
from .rehearsal import Outcome, Rehearsal, budget_needed
from .sampling import World, bernoulli_sample, trace_regression_sample
from .theory import ideal_shares, lp_loss, minimax_loss, minimax_rate

__all__ = [
    "Outcome",
    "Rehearsal",
    "Trial",
    "World",
    "bernoulli_sample",
    "budget_needed",
    "budget_saved",
    "experiment",
    "ideal_shares",
    "low_rank_matrix",
    "lp_loss",
    "minimax_loss",
    "minimax_rate",
    "oracle",
    "recorded_market",
    "trace_regression_sample",
    "trial",
]
