"""One file per task type: its task, its targets, its models' output and its predictions."""

from xplainfi.core.task_types import classification, regression, survival, unsupervised

__all__ = ["classification", "regression", "survival", "unsupervised"]
