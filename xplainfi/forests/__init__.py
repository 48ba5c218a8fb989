"""The trees that we grow: ctree, permutation-test forests and adversarial forests."""
