"""Estimators of Shapley values. Each knows only a value function."""
