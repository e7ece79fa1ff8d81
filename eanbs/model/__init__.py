"""The heads: the networks and linear models that are trained on the frozen encoders' outputs."""
