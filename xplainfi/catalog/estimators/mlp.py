"""mlp, from scikit-learn's networks."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor

from xplainfi.catalog.estimators.boosting import stopping_split
from xplainfi.catalog.estimators.fit import Fit


def mlp(
    fit: Fit,
    neurons: int | list[int],
    epochs: int,
    patience: int,
    validate: float | None,
    batch_size: int,
    opt_lr: float,
    activation: str,
) -> Any:
    """Train with Adam, epoch by epoch, so that the validation rows are ours to choose."""
    train, aside = stopping_split(fit, patience, validate)
    X, y = fit.X[train], fit.data.y[train]
    network = (MLPClassifier if fit.classifies else MLPRegressor)(
        hidden_layer_sizes=neurons,
        activation=activation,
        alpha=0,
        batch_size=min(batch_size, len(y)),
        learning_rate_init=opt_lr,
        random_state=np.random.RandomState(fit.data.seed),
    )
    classes = {"classes": np.unique(y)} if fit.classifies else {}
    best, least, best_epoch = network, np.inf, 0
    for epoch in range(epochs):
        network.partial_fit(X, y, sample_weight=fit.weights(train), **classes)
        if aside is None:
            continue
        truth, weights = fit.data.y[aside], fit.weights(aside)
        if fit.classifies:
            prob = network.predict_proba(fit.X[aside])
            loss = log_loss(truth, prob, labels=network.classes_, sample_weight=weights)
        else:
            loss = mean_squared_error(truth, network.predict(fit.X[aside]), sample_weight=weights)
        if loss < least:
            best, least, best_epoch = deepcopy(network), loss, epoch
        elif epoch - best_epoch >= patience:
            break
    return best
