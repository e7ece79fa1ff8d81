"""The paper's experiments: one split, one set of features, one training loop and one budget for every model."""
