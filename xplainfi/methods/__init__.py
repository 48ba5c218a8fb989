"""The feature importance methods."""
