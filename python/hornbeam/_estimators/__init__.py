"""The scikit-learn estimators. Loading a model and predicting do not import this package."""
