"""Shapley values from the values of coalitions, for SAGE and SPVIM alike."""
