"""The ways to predict perturbed rows with a fitted model, and the choice among them."""

import sys

from xplainfi.base.errors import ModelError, warn
from xplainfi.core.model import describe
from xplainfi.engine.evaluators import linear, machine, neighbours, tree
from xplainfi.engine.evaluators.black_box import BlackBox
from xplainfi.engine.evaluators.evaluator import Evaluator, evaluators

__all__ = ["choose_evaluator", "linear", "machine", "neighbours", "tree"]


def choose_evaluator(
    black_box: BlackBox, n_predictions: float | None, debug: bool
) -> Evaluator | None:
    """Return the first registered evaluator that takes a model and agrees with it.

    The arguments are those of `Evaluator`; `debug` prints why there is none.
    """
    reasons = []
    for name in evaluators:
        try:
            evaluator = evaluators.get(name, black_box=black_box, n_predictions=n_predictions)
            evaluator.verify()
        except (NotImplementedError, ModelError) as reason:
            # If the model fails, the black box meets that too, and reports it.
            reasons.append(f"{name}: {reason}")
        except Exception as error:
            # Reading a model relies on its library's internals, which a new release may change.
            warn(
                f"The {name} evaluator could not read the model, and is not used. {describe(error)}"
            )
        else:
            return evaluator
    if debug:
        print(f"The model runs as a black box ({'; '.join(reasons)}).", file=sys.stderr)
    return None
