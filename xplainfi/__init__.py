"""Global, loss-based feature importance: a port of R's xplainfi and the mlr3 under it."""

from typing import TYPE_CHECKING, Any

# First, because scipy takes 0.3 s longer to load from deep within nested imports.
import sklearn.base  # noqa: F401

import xplainfi.adapters  # noqa: F401  (registers the other libraries)
from xplainfi.base.errors import InputError, ModelError, NotComputedError, XplainfiWarning
from xplainfi.base.options import xplain_opt
from xplainfi.base.params import Param, ParamSet
from xplainfi.base.seeds import set_seed
from xplainfi.base.sequences import as_sequences
from xplainfi.base.table import Draws
from xplainfi.catalog.learners import set_validate
from xplainfi.catalog.resamplings import partition, rsmp_all_test
from xplainfi.catalog.search_space import tnr, to_tune, trm
from xplainfi.catalog.simulations import (
    sim_dgp_confounded,
    sim_dgp_correlated,
    sim_dgp_ewald,
    sim_dgp_independent,
    sim_dgp_interactions,
    sim_dgp_mediated,
)
from xplainfi.catalog.tuning import AutoTuner, auto_tuner
from xplainfi.core.as_learner import as_learner
from xplainfi.core.as_measure import as_measure, at_times, per_target
from xplainfi.core.as_resampling import as_resampling
from xplainfi.core.benchmark import BenchmarkResult, benchmark, benchmark_grid
from xplainfi.core.keys import lrn, lrns, msr, msrs, rsmp, tgen, tsk
from xplainfi.core.learner import Learner
from xplainfi.core.measure import Measure
from xplainfi.core.prediction import Prediction
from xplainfi.core.registry import (
    mlr_learners,
    mlr_measures,
    mlr_resamplings,
    mlr_task_generators,
    mlr_tasks,
)
from xplainfi.core.resample import ResampleResult, resample
from xplainfi.core.resampling import Resampling
from xplainfi.core.task import Task
from xplainfi.core.task_generator import TaskGenerator
from xplainfi.core.task_types.classification import PredictionClassif, TaskClassif, as_task_classif
from xplainfi.core.task_types.regression import TaskRegr, as_task_regr
from xplainfi.core.task_types.survival import PredictionSurv, TaskSurv, as_task_surv
from xplainfi.core.task_types.unsupervised import TaskUnsupervised, as_task_unsupervised
from xplainfi.core.training import TrainingSet
from xplainfi.core.truth import Output
from xplainfi.engine.evaluators.evaluator import Evaluator, evaluators
from xplainfi.engine.fold import Fold
from xplainfi.engine.fold_sampler import FoldSampler
from xplainfi.engine.intervention import Intervention
from xplainfi.engine.needs import Needs
from xplainfi.engine.recording import Record
from xplainfi.forests.conditional_inference import (
    ConditionalInferenceForestClassifier,
    ConditionalInferenceForestRegressor,
    ConditionalInferenceTreeClassifier,
    ConditionalInferenceTreeRegressor,
)
from xplainfi.forests.ctree import CTree
from xplainfi.inference.ci_method import CIMethod, ci_methods
from xplainfi.inference.statistics.estimates import Estimates
from xplainfi.methods.cfi import CFI, RFI
from xplainfi.methods.compare import compare
from xplainfi.methods.comparison import ComparisonMethod
from xplainfi.methods.conditional_sage import ConditionalSAGE
from xplainfi.methods.correlated_groups import correlated_groups
from xplainfi.methods.groups import check_groups
from xplainfi.methods.marginal_sage import MarginalSAGE
from xplainfi.methods.method import FeatureImportanceMethod
from xplainfi.methods.perturbation import PerturbationImportance
from xplainfi.methods.pfi import PFI
from xplainfi.methods.plot_comparison import plot_comparison
from xplainfi.methods.sage import SAGE
from xplainfi.methods.spvim import SPVIM
from xplainfi.methods.wvim import LOCO, WVIM, wvim_design_matrix
from xplainfi.results.comparison import ComparisonResult
from xplainfi.results.result import Result
from xplainfi.results.saved import SavedResult, load
from xplainfi.results.shapley import SAGEResult, ShapleyResult
from xplainfi.samplers.arf import ConditionalARFSampler
from xplainfi.samplers.conditional import ConditionalSampler
from xplainfi.samplers.conformance import check_sampler
from xplainfi.samplers.ctree import ConditionalCtreeSampler
from xplainfi.samplers.gaussian import ConditionalGaussianSampler
from xplainfi.samplers.knn import ConditionalKNNSampler
from xplainfi.samplers.knockoff import KnockoffGaussianSampler, KnockoffSampler
from xplainfi.samplers.marginal import MarginalSampler
from xplainfi.samplers.permutation import MarginalPermutationSampler
from xplainfi.samplers.reference import MarginalReferenceSampler
from xplainfi.samplers.residual import ConditionalResidualSampler
from xplainfi.samplers.sampler import FeatureSampler

if TYPE_CHECKING:
    from xplainfi.selection.selector import ImportanceSelector

__version__ = "0.1.0"

__all__ = [
    "CFI",
    "LOCO",
    "PFI",
    "RFI",
    "SAGE",
    "SPVIM",
    "WVIM",
    "AutoTuner",
    "BenchmarkResult",
    "CIMethod",
    "CTree",
    "ComparisonMethod",
    "ComparisonResult",
    "ConditionalARFSampler",
    "ConditionalCtreeSampler",
    "ConditionalGaussianSampler",
    "ConditionalInferenceForestClassifier",
    "ConditionalInferenceForestRegressor",
    "ConditionalInferenceTreeClassifier",
    "ConditionalInferenceTreeRegressor",
    "ConditionalKNNSampler",
    "ConditionalResidualSampler",
    "ConditionalSAGE",
    "ConditionalSampler",
    "Draws",
    "Estimates",
    "Evaluator",
    "FeatureImportanceMethod",
    "FeatureSampler",
    "Fold",
    "FoldSampler",
    "ImportanceSelector",
    "InputError",
    "Intervention",
    "KnockoffGaussianSampler",
    "KnockoffSampler",
    "Learner",
    "MarginalPermutationSampler",
    "MarginalReferenceSampler",
    "MarginalSAGE",
    "MarginalSampler",
    "Measure",
    "ModelError",
    "Needs",
    "NotComputedError",
    "Output",
    "Param",
    "ParamSet",
    "PerturbationImportance",
    "Prediction",
    "PredictionClassif",
    "PredictionSurv",
    "Record",
    "ResampleResult",
    "Resampling",
    "Result",
    "SAGEResult",
    "SavedResult",
    "ShapleyResult",
    "Task",
    "TaskClassif",
    "TaskGenerator",
    "TaskRegr",
    "TaskSurv",
    "TaskUnsupervised",
    "TrainingSet",
    "XplainfiWarning",
    "as_learner",
    "as_measure",
    "as_resampling",
    "as_sequences",
    "as_task_classif",
    "as_task_regr",
    "as_task_surv",
    "as_task_unsupervised",
    "at_times",
    "auto_tuner",
    "benchmark",
    "benchmark_grid",
    "check_groups",
    "check_sampler",
    "ci_methods",
    "compare",
    "correlated_groups",
    "evaluators",
    "load",
    "lrn",
    "lrns",
    "mlr_learners",
    "mlr_measures",
    "mlr_resamplings",
    "mlr_task_generators",
    "mlr_tasks",
    "msr",
    "msrs",
    "partition",
    "per_target",
    "plot_comparison",
    "resample",
    "rsmp",
    "rsmp_all_test",
    "set_seed",
    "set_validate",
    "sim_dgp_confounded",
    "sim_dgp_correlated",
    "sim_dgp_ewald",
    "sim_dgp_independent",
    "sim_dgp_interactions",
    "sim_dgp_mediated",
    "tgen",
    "tnr",
    "to_tune",
    "trm",
    "tsk",
    "wvim_design_matrix",
    "xplain_opt",
]


def __getattr__(name: str) -> Any:
    # The selector's base class would add much of scikit-learn to the time of every import.
    if name == "ImportanceSelector":
        from xplainfi.selection.selector import ImportanceSelector

        return ImportanceSelector
    raise AttributeError(f"module 'xplainfi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
