"""Classification metrics. Fake is 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score


def measure(labels: NDArray[Any], p_fake: NDArray[Any], weights: NDArray[Any] | None = None) -> dict[str, Any]:
    """At a threshold of 0.5. What the posts cannot define, such as the AUC of one class, is None."""
    if not len(labels):
        return {"posts": 0, "accuracy": None, "macro_f1": None, "auc": None}
    guesses = (p_fake >= 0.5).astype(np.int8)
    precision, recall, f1, _ = precision_recall_fscore_support(
        labels, guesses, labels=[0, 1], sample_weight=weights, zero_division=0
    )
    both = len(np.unique(labels)) == 2
    return {
        "posts": len(labels),
        "accuracy": float(np.average(guesses == labels, weights=weights)),
        "macro_f1": float(f1.mean()) if both else None,
        "auc": float(roc_auc_score(labels, p_fake, sample_weight=weights)) if both else None,
        **{
            name: {"precision": float(precision[label]), "recall": float(recall[label]), "f1": float(f1[label])}
            for name, label in (("fake", 1), ("real", 0))
        },
    }
