"""Errors, options, seeds, parameter sets, and column types with their encoding."""
