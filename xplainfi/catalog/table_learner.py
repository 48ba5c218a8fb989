"""The learner behind the keys of `lrn`: an encoder, then a function that fits an estimator."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from xplainfi.adapters.calls import conventions_for
from xplainfi.adapters.library import LIBRARIES
from xplainfi.base.errors import InputError
from xplainfi.base.params import Param, ParamSet
from xplainfi.catalog.estimators.by_column import ByColumn
from xplainfi.catalog.estimators.encoder import FrameEncoder
from xplainfi.catalog.estimators.fit import LINK_OF_FAMILY, Fit
from xplainfi.core.learner import Learner
from xplainfi.core.model import Model
from xplainfi.core.registry import mlr_learners
from xplainfi.core.task import Task
from xplainfi.core.training import TrainingSet


@frozen
class Recipe:
    """One row of the table of learners.

    Attributes
    ----------
    label : str
        A readable name.
    fit : str
        The function in `xplainfi.catalog.estimators`, as "module.name", that takes a `Fit` and
        the hyperparameters and returns a fitted estimator. It is imported on first use.
    params : mapping of str to Param
        The hyperparameters, with R's names and defaults.
    factors : str or None
        How `FrameEncoder` encodes levels; None if the learner takes no features.
    properties : tuple of str
        As in `Learner`.
    differs : str
        How the learner differs from R's.
    aliases : mapping of str to str
        The second names of some hyperparameters.
    """

    label: str
    fit: str
    params: Mapping[str, Param]
    factors: str | None
    properties: tuple[str, ...]
    differs: str = ""
    aliases: Mapping[str, str] = field(factory=dict)


class TableLearner(Learner):
    """A learner that follows a `Recipe`. Its model is a scikit-learn pipeline."""

    def __init__(self, key: str, recipe: Recipe, /, **values: Any) -> None:
        task_type = key.partition(".")[0]
        properties = set(recipe.properties) - (
            {"quantiles"} if task_type == "classif" else {"multiclass"}
        )
        super().__init__(
            key,
            task_type,
            ParamSet(recipe.params),
            ["response", *{"classif": ["prob"], "surv": ["distr"]}.get(task_type, [])],
            properties | {"twoclass"} if task_type == "classif" else properties,
            recipe.label,
        )
        self.recipe = recipe
        if task_type == "surv":
            self.predict_type = "distr"
        self.__doc__ = f"{recipe.label}. {recipe.differs}"
        self.configure(**values)

    def check(self, task: Task) -> None:
        """Raise an error unless the learner can be trained on a task."""
        super().check(task)
        if self.recipe.factors is not None:
            task.backend.refuse_numbers_as_text(task.feature_names)

        if task.offset_name is not None and not task.n_classes and self.offset_link() is None:
            raise InputError(f"`learner` {self.id!r} takes no offset under this `objective`.")

    def offset_link(self) -> str | None:
        """Return the link of its `family` or its `objective`."""
        values = self.param_set.in_force()
        if values.get("objective") is not None:
            library = next(each for each in LIBRARIES if each.package == self.id.partition(".")[2])
            return library.links.get(values["objective"])  # type: ignore[attr-defined, no-any-return]
        return str(values.get("link") or LINK_OF_FAMILY[values.get("family", "gaussian")])

    def _fit(self, data: TrainingSet) -> Model:
        from sklearn.pipeline import Pipeline

        if data.truth.column_labels is not None and "multioutput" not in self.properties:
            models = [self._fit(evolve(data, column=j)) for j in range(data.truth.width)]
            return evolve(models[0], estimator=ByColumn([model.estimator for model in models]))
        values = self.param_set.in_force()
        for name, alias in self.recipe.aliases.items():
            if {name, alias} <= self.param_set.values.keys():
                raise InputError(f"`{name}` and `{alias}` are the same setting. Set only one.")
            if (value := values.pop(alias)) is not None:
                values[name] = value
        module, function = self.recipe.fit.split(".")
        fit = getattr(import_module(f"xplainfi.catalog.estimators.{module}"), function)
        one_class = data.labels is not None and len(data.labels) == 1
        conventions = conventions_for(data.task)
        if self.recipe.factors is None or one_class:
            from xplainfi.catalog.estimators.simple import featureless

            estimator = featureless(data) if self.recipe.factors else fit(data, **values)
            return data.model(estimator, features=[], **conventions)
        encoder = FrameEncoder(self.recipe.factors, values.pop("scale", False)).fit(data.X)
        context = Fit(encoder.transform(data.X), data, encoder, self.predict_type == "prob")
        estimator = fit(context, **values)
        if data.labels is not None:
            conventions["completion_is_exact"] = True
            # Its classes sort as the labels do, unless it says which label each stands for.
            ranks = np.argsort(np.argsort(estimator.classes_))
            conventions["labels"] = data.labels[getattr(estimator, "label_order_", ranks)]
            conventions["offset_sign"] = data.task.offset_sign(conventions["labels"])
        return data.model(Pipeline([("encode", encoder), ("model", estimator)]), **conventions)

    def _describe(self) -> tuple[str, dict[str, object]]:
        title, facts = super()._describe()
        return title, facts | {"Differs from R": self.recipe.differs}


def add_learner(name: str, recipe: Recipe, task_types: str = "regr classif") -> None:
    """Register a recipe under ``<task type>.<name>`` for each task type."""
    for task_type in task_types.split():
        key = f"{task_type}.{name}"
        mlr_learners.add(key, partial(TableLearner, key, recipe))
