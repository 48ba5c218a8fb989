"""Tests, intervals and multiplicity adjustment, as functions on arrays."""
