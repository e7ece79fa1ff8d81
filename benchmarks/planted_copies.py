"""Plant edited copies of a table's pictures under unrelated texts, and see how many join their source's group.

python -m benchmarks.planted_copies TABLE DIR
"""

import json
import random
import shutil
import sys
from itertools import cycle
from pathlib import Path

import polars as pl

from eanbs.demo import invent_text
from eanbs.preprocessing.images.decoding import decode
from tests.edits import EDITS
from tests.helpers import build

PLANTED = 200


def main(table, folder):
    rng = random.Random(0)
    posts = pl.read_csv(table, infer_schema=False).select("id", "text", "image", "label")
    data = shutil.copytree(table.parent, folder / "data", copy_function=shutil.copyfile)
    planted = []
    for (id, _, image, label), edit in zip(
        rng.sample(posts.unique("image", keep="first", maintain_order=True).rows(), PLANTED), cycle(EDITS)
    ):
        name = str(Path(image).with_name(f"planted-{id}.jpg"))
        EDITS[edit](decode((data / image).read_bytes())).save(data / name, quality=85)
        text = invent_text(rng, "flood", rng.random() < 0.5)
        planted.append({"id": f"copy-{id}", "text": text, "image": name, "label": label, "source": id, "edit": edit})
    pl.concat([posts, pl.DataFrame(planted).select(posts.columns)]).write_csv(data / "planted.csv")

    workspace = build(folder / "workspace", data / "planted.csv", {}, until="validate")
    splits = pl.read_parquet(workspace.splits)
    group = dict(splits.select("id", "group").rows())
    found = pl.DataFrame(
        [{**each, "found": group.get(each["id"], "") == group.get(each["source"])} for each in planted]
    )
    print(found.group_by("edit").agg(pl.sum("found"), planted=pl.len()).sort("edit"))
    print(f"Joined their source: {found['found'].sum()} of {PLANTED}")
    print(f"Largest group: {splits['group'].value_counts()['count'].max() / len(splits):.1%}")
    print("Shares:", json.loads(workspace.summary("split").read_text())["shares"])
    print("Report:", workspace.data_report)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
