"""The stages `features` and `train`, and the baselines that a model must beat."""
