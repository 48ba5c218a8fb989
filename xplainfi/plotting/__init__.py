"""Functions from result tables to matplotlib axes."""
