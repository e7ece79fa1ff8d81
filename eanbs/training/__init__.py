"""The model stages: features, train and evaluate."""
