"""Checking that a learner's out-of-bag predictions are for rows that it has not seen."""

from xplainfi.adapters.bags import was_fitted_on
from xplainfi.adapters.composites import steps
from xplainfi.base.errors import InputError
from xplainfi.core.learner import Learner
from xplainfi.core.task import Task
from xplainfi.engine.evaluators.design import transform


def prepare_forest(task: Task, learner: Learner) -> None:
    """Raise an error unless ``resampling="oob"`` suits a learner; let it draw whole groups."""
    values = learner.param_set.in_force()
    if "oob_error" not in learner.properties:
        raise InputError(
            f'resampling="oob" needs a forest of bootstrap samples, which {learner.id!r} is not: '
            "ranger, cif, or scikit-learn's random forest or extra trees with bootstrap=True. No "
            'step before it may learn from the target. Otherwise use "cv".'
        )
    if task.ground_truth(task.row_ids[:1]).column_labels is not None and hasattr(learner, "recipe"):
        raise InputError(f'{learner.id!r} grows a forest per target. Use "cv" instead of "oob".')
    if values.get("respect_unordered_factors") in ("order", True):
        raise InputError(
            'With respect_unordered_factors="order", every tree learns from the targets of all '
            'rows. Set it to "partition", or use resampling="cv".'
        )
    if task.col_roles["group"] and not values.get("sample_groups"):
        if learner.is_trained or "sample_groups" not in values:
            raise InputError(
                f"{learner.id!r} draws single rows, so its trees have seen the groups of the rows "
                "that they left out. Pass an untrained ranger, which draws whole groups, or use "
                '"cv".'
            )
        learner.configure(sample_groups=True)
    known = learner.state is not None and learner.state.fingerprint == task.backend.fingerprint
    if learner.is_trained and not known:
        model, (*leading, forest) = learner.model_for(task), steps(learner.model)
        frame = task.table(task.row_ids, model.features).frame
        if not was_fitted_on(forest, transform(model, leading, frame)):
            raise InputError(
                f'resampling="oob" needs the rows that {learner.id!r} was fitted on, in the same '
                "order, and cannot confirm that the task has them. Pass the forest unfitted, or "
                'rows that it has not seen with resampling="all_test".'
            )
