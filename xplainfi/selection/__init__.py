"""Feature selection for scikit-learn pipelines, on top of any method."""
