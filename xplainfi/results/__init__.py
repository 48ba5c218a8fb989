"""Immutable results. They give tables and plots, and hold neither a model nor features."""
