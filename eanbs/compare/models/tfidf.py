"""TF-IDF

Logistic regression on character 2- to 4-grams, with balanced classes. Only links and mentions
are removed from its text.
"""

from eanbs.training import baselines

predict = baselines.tfidf
