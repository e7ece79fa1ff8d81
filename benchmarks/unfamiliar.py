"""How many posts on other subjects get a verdict from a bundle that was trained on PHEME.

python -m benchmarks.unfamiliar DATA BUNDLE

The texts in off_topic.txt are model-written. They hold hoaxes, ordinary posts and nonsense, in fifteen languages.
"""

import sys
from collections import Counter
from pathlib import Path

from eanbs import Detector


def main(data, bundle):
    detector = Detector.load(bundle)
    texts = Path(__file__).with_name("off_topic.txt").read_text(encoding="utf-8").splitlines()
    images = sorted(path for path in (data / "mediaeval2015").rglob("*") if path.suffix in (".jpg", ".png", ".jpeg"))
    sets = {
        "Texts on other subjects": [(text, None) for text in texts],
        "The same, each with a picture from PHEME": list(zip(texts, sorted(data.glob("pheme/images/*")), strict=False)),
        "MediaEval's pictures with no text": [(None, image) for image in images],
    }
    for title, posts in sets.items():
        scores = list(detector.predict_many(posts))
        verdicts = Counter(score.verdict for score in scores)
        print(f"{title}: {len(posts)} posts, {sum(score.familiar for score in scores)} familiar, {dict(verdicts)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
