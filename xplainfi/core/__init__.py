"""Task, Learner, Measure, Resampling, Prediction, and the registries behind their keys."""
