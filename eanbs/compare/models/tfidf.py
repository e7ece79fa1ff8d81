"""TF-IDF

Logistic regression on character 2- to 4-grams, with balanced classes. It reads the text before any cleaning.
"""

from eanbs.training import baselines

predict = baselines.tfidf
