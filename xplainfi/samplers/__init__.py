"""Samplers, which draw replacement values for features."""
