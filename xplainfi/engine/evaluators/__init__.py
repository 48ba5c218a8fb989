"""Ways to predict perturbed rows of one fitted model. They change the time, not the answer."""
