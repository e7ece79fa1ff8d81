"""The majority-class and TF-IDF baselines, which a model must beat to be worth its cost."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from eanbs.curation.posts import texts_with_words
from eanbs.preprocessing.text.cleaning import clean, replace_mentions

LINEAR_SAMPLE = 100_000
"""The most posts that a linear model trains on, since it holds them in memory. They are a random sample."""


def majority(training: pl.DataFrame, test: pl.DataFrame) -> NDArray[np.float64]:
    return np.full(len(test), training["label"].to_numpy().mean())


def tfidf(training: pl.DataFrame, test: pl.DataFrame) -> NDArray[np.float64]:
    """Fit logistic regression to the TF-IDF of character n-grams, and return the test posts' probabilities."""
    training = training.head(LINEAR_SAMPLE)
    vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), min_df=2, sublinear_tf=True)
    try:
        features = vectoriser.fit_transform(_texts(training))
    except ValueError:  # No two texts share an n-gram, as in a set of images alone.
        return majority(training, test)
    model = LogisticRegression(C=3, class_weight="balanced", max_iter=1000).fit(features, training["label"])
    parts = (vectoriser.transform(_texts(part)) for part in test.iter_slices())
    return np.concatenate([model.predict_proba(part)[:, 1] for part in parts])


def _texts(posts: pl.DataFrame) -> list[str]:
    return [replace_mentions(clean(text), "") for text in texts_with_words(posts)]
