"""Choosing the evaluator for a fitted model."""

import sys

from xplainfi.adapters.composites import steps as steps_of
from xplainfi.adapters.functions import PredictionFunction
from xplainfi.base.classes import class_key
from xplainfi.base.errors import ModelError, warn
from xplainfi.core.model import describe
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.fast import FastEvaluator
from xplainfi.engine.evaluators.linear import LINKS, LinearEvaluator
from xplainfi.engine.evaluators.tree import READERS, TreeEvaluator, read_ensemble

Evaluator = BlackBox | FastEvaluator

#: The model itself walks about this many (row, tree) pairs while the kernels load.
_WALKS_WORTH_LOADING = 1e7
_PREDICTING = {"predict", "predict_proba", "decision_function", "transform"}


def choose_evaluator(black_box: BlackBox, n_rows: int | None, debug: bool) -> FastEvaluator | None:
    """Return a fast evaluator if one is known for the model and agrees with it.

    Parameters
    ----------
    black_box : BlackBox
        The model and its rows.
    n_rows : int or None
        How many perturbed rows the whole computation predicts, if a small one may do without.
    debug : bool
        Print why there is none.
    """
    try:
        evaluator = _fast_evaluator(black_box, n_rows)
        evaluator.verify()
    except (NotImplementedError, ModelError) as reason:
        # If the model fails, the black box meets that too, and reports it.
        if debug:
            print(f"The model runs as a black box: {reason!r}", file=sys.stderr)
        return None
    except Exception as error:
        # Reading a model relies on its library's internals, which a new release may change.
        warn(f"The model could not be read, so it predicts by itself, slowly. {describe(error)}")
        return None
    return evaluator


def _fast_evaluator(black_box: BlackBox, n_rows: int | None) -> FastEvaluator:
    estimator = black_box.model.estimator
    *steps, last = steps_of(estimator)
    last = last.source if isinstance(last, PredictionFunction) else last
    key = class_key(last)
    if key not in LINKS and key not in READERS:
        raise NotImplementedError(f"there is no fast evaluator for {key}")
    if any(_PREDICTING & vars(part).keys() for part in (estimator, *steps, last)):
        raise NotImplementedError("one of its methods has been replaced")
    if key in LINKS:
        return LinearEvaluator(black_box, steps, last)
    ensemble = read_ensemble(black_box, steps, last)
    small = n_rows is not None and n_rows * len(ensemble.trees.roots) < _WALKS_WORTH_LOADING
    if small and "xplainfi.trees.replace" not in sys.modules:
        raise NotImplementedError("the job is too small to be worth loading the tree kernels")
    return TreeEvaluator(black_box, steps, ensemble)
