"""Choosing the evaluator for a fitted model."""

import sys

from xplainfi.core.estimator_facts import class_key, flatten
from xplainfi.core.function_learner import PredictionFunction
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.fast import FastEvaluator
from xplainfi.engine.evaluators.linear import LINKS, LinearEvaluator
from xplainfi.engine.evaluators.tree import READERS, TreeEvaluator, read_ensemble

Evaluator = BlackBox | FastEvaluator

#: The model itself walks about this many (row, tree) pairs while the kernels load.
_WALKS_WORTH_LOADING = 1e7


def choose_evaluator(black_box: BlackBox, n_rows: int | None, debug: bool) -> Evaluator:
    """Return a fast evaluator if one is known for the model and agrees with it.

    Parameters
    ----------
    black_box : BlackBox
        The model and its rows; returned if there is nothing faster.
    n_rows : int or None
        How many perturbed rows the whole computation predicts, if a small one may do without.
    debug : bool
        Print why there is nothing faster.
    """
    try:
        evaluator = _fast_evaluator(black_box, n_rows)
        evaluator.verify()
    except Exception as reason:
        # Reading a model relies on other libraries' internals. If the fault is in the model or
        # the data instead, the black box meets it too, and reports it.
        if debug:
            print(f"The model runs as a black box: {reason!r}", file=sys.stderr)
        return black_box
    return evaluator


def _fast_evaluator(black_box: BlackBox, n_rows: int | None) -> FastEvaluator:
    *steps, last = flatten(black_box.model.estimator)
    last = last.source if isinstance(last, PredictionFunction) else last
    key = class_key(last)
    if key in LINKS:
        return LinearEvaluator(black_box, steps, last)
    if key not in READERS:
        raise NotImplementedError(f"there is no fast evaluator for {key}")
    ensemble = read_ensemble(black_box, steps, last)
    small = n_rows is not None and n_rows * len(ensemble.trees.roots) < _WALKS_WORTH_LOADING
    if small and "xplainfi.trees.replace" not in sys.modules:
        raise NotImplementedError("the job is too small to be worth loading the tree kernels")
    return TreeEvaluator(black_box, steps, ensemble)
