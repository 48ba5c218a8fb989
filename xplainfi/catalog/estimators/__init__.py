"""scikit-learn estimators for the R learners that no stock class reproduces."""
