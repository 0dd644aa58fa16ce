"""The conditional prior of one entry of a vector, for integrating that entry out."""

import numpy as np

from gibbskit.expressions.calls import RowCall
from gibbskit.expressions.constant import Constant
from gibbskit.expressions.elementwise import Operation
from gibbskit.expressions.expression import Expression
from gibbskit.expressions.functions import where
from gibbskit.expressions.subscript import take_entries
from gibbskit.support import REAL
from gibbskit.variables.markov_chain import MarkovChain
from gibbskit.variables.partial_rows import build_marginal_log_density, get_marginal_function
from gibbskit.variables.variable import Variable

MAX_VECTOR_ENTRIES = 6
NO_STATE = -1


def is_hidden_chain(variable: Variable) -> bool:
    """Whether each entry can be summed out alone, given its two neighbours."""
    return isinstance(variable, MarkovChain) and not variable.is_observed


def can_integrate_vectors(latents: list[Variable]) -> bool:
    """`latents` has the variable of each entry that one row owns."""
    vectors = [x for x in latents if x.support.is_vector]
    for vector in vectors:
        is_chain = is_hidden_chain(vector)
        if (is_chain or vector.has_partial_rows) and not vector.parents.isdisjoint(latents):
            return False  # Its other entries inform those parents.
        if is_chain and sum(x is vector for x in vectors) > 1:
            return False
        if not is_chain and not (vector.support == REAL.vector() and get_marginal_function(vector)):
            return False
    return len(vectors) <= MAX_VECTOR_ENTRIES


def build_chain_rule_term(variable: Variable, entries: np.ndarray) -> Expression:
    """By row: the log density of its one of `entries`, given the earlier and the observed ones."""
    rows, columns = np.divmod(entries, variable.event_size)
    offsets = np.full((variable.row_count, variable.event_size), -1)
    offsets[rows] = np.arange(variable.event_size) - columns[:, None]
    offsets.ravel()[np.delete(np.arange(variable.size), variable.free)] = -1
    masks = (np.where(offsets >= first, np.nan, 0).reshape(variable.shape) for first in (1, 0))
    joint, marginal = (
        build_marginal_log_density(variable, variable + Constant.from_array(x)) for x in masks
    )
    return joint - marginal


def build_state_conditional(chain: Variable) -> Expression:
    """By flat entry: the log probability of the state, given all other states."""
    states, entries = Operation(np.add, chain, 0, on_codes=True), np.arange(chain.size)
    series, times = np.divmod(entries, chain.event_size)
    arguments = {}
    for key, shift in ("state", 0), ("previous", -1), ("following", 1):
        exists = (times + shift >= 0) & (times + shift < chain.event_size)
        neighbours = take_entries(states, Constant.from_array(entries + shift * exists))
        arguments[key] = where(Constant.from_array(exists), neighbours, NO_STATE)
    ranks = dict.fromkeys(arguments, 0) | {"transition": 2, "initial": 1}
    for key in "transition", "initial":
        node = chain.arguments[key]
        positions = np.arange(node.size).reshape(-1, *node.shape[-ranks[key] :])
        is_shared = len(positions) == 1
        arguments[key] = (
            node if is_shared else take_entries(node, Constant.from_array(positions[series]))
        )
    return RowCall(_compute_state_conditional, arguments, ranks)


def _compute_state_conditional(
    state: float, previous: float, following: float, transition: np.ndarray, initial: np.ndarray
) -> float:
    log_weight = log_total = -np.inf
    for k in range(len(initial)):
        term = np.log(initial[k] if previous == NO_STATE else transition[int(previous), k])
        term += 0.0 if following == NO_STATE else np.log(transition[k, int(following)])
        log_total = np.logaddexp(log_total, term)
        log_weight = term if k == state else log_weight
    return log_weight - log_total
