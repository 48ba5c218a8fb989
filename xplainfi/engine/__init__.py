"""The one resample, intervene, score loop, with its scheduling and its evaluators."""
