"""Majority class

The training posts' share of fakes, for every post.
"""

from eanbs.training import baselines

predict = baselines.majority
