import json

import polars as pl
import pytest
from PIL import Image

from eanbs import EanbsError
from eanbs.config import Params
from eanbs.curation.groups import group_posts
from eanbs.curation.report import shortcuts
from tests.edits import EDITS
from tests.helpers import build, picture, run_stages, text_posts, write_table


@pytest.fixture
def curate(tmp_path, networks):
    """Runs the data stages on 40 ordinary posts and the given ones."""
    (tmp_path / "img").mkdir()
    picture(0).save(tmp_path / "img/a.png")
    picture(1).save(tmp_path / "img/b.png")
    Image.new("RGB", (99, 99)).save(tmp_path / "img/blank.png")

    def run(rows, settings=None, later=None, until="split", ordinary=None):
        tables = [write_table(tmp_path / "posts.csv", (ordinary or text_posts(40)) + rows)]
        tables += [write_table(tmp_path / "later.csv", later)] if later else []
        return build(tmp_path / "work space 工作区", tables, networks | (settings or {}), until)

    return run


def post(id, text="some words", image="", label="fake", **more):
    return {"id": id, "text": text, "image": image and f"img/{image}", "label": label, **more}


def ledger(workspace, column="reason"):
    return pl.read_parquet(workspace.ledger).filter(~pl.col("id").str.contains(r"^p\d")).select("id", column).rows()


def by_id(workspace, column):
    return dict(pl.read_parquet(workspace.splits).select("id", column).rows())


def test_every_row_is_accounted_for(curate):
    rows = [
        post("same-id", "first content"),
        post("same-id", "other content"),
        post("again", "first  content"),
        post("unlabelled", label=""),
        post("nothing", "", "blank.png"),
        post("yes", "disputed"),
        post("no", "disputed", label="real"),
    ]
    assert ledger(curate(rows)) == [
        ("same-id", "repeat"),
        ("same-id", None),
        ("again", None),
        ("unlabelled", "no_label"),
        ("nothing", "no_content"),
        ("yes", "conflicting_labels"),
        ("no", "conflicting_labels"),
    ]


def test_a_post_keeps_its_text_and_takes_its_first_usable_image(curate):
    workspace = curate([post("x", "x", "blank.png"), post("y", "y", "gone.png|img/blank.png|img/a.png")])
    assert ledger(workspace) == [("x", None), ("y", None)]
    assert ledger(workspace, "image_problem") == [("x", "blank"), ("y", None)]


def test_require_image_drops_the_others(curate):
    rows = [post("x", "x", "blank.png"), post("y", "y"), post("a", image="a.png"), post("b", "b", "b.png", "real")]
    workspace = curate(rows, {"quality.require_image": True})
    assert ledger(workspace) == [("x", "bad_image"), ("y", "no_image"), ("a", None), ("b", None)]


def test_copies_share_a_group_and_a_cap(curate, tmp_path):
    EDITS["mirrored"](picture(0)).save(tmp_path / "img/copy.jpg")
    rows = [post(f"x{n}", str(n), ["a.png", "copy.jpg"][n % 2]) for n in range(6)] + [post("other", image="b.png")]
    workspace = curate(rows, {"dedupe.max_per_image": 4})
    groups = by_id(workspace, "group")
    assert [reason for _, reason in ledger(workspace)].count("image_cap") == 2
    assert len({group for id, group in groups.items() if id.startswith("x")} - {groups["other"]}) == 1


def test_a_named_placeholder_links_nothing(curate, tmp_path):
    rows = [post("x", "x", "a.png"), post("y", "y", "a.png")]
    workspace = curate(rows, {"quality.placeholders": [str(tmp_path / "img/a.png")]})
    assert ledger(workspace, "image_problem") == [("x", "placeholder"), ("y", "placeholder")]
    assert by_id(workspace, "group")["x"] != by_id(workspace, "group")["y"]


def test_posts_of_one_short_text_are_one_group_whatever_their_links(curate):
    rows = [post(f"x{n}", f"So sad{'!' * (n % 2)} http://t.co/{n}") for n in range(40)]
    groups = by_id(curate([*rows, post("a", "So sad", "a.png"), post("b", "So sad", "b.png")]), "group")
    assert len({groups[row["id"]] for row in rows}) == 1
    assert groups["a"] != groups["b"]


def test_a_repeat_lends_its_event(curate):
    ordinary = [row | {"event": f"e{n % 5}"} for n, row in enumerate(text_posts(40))]
    rows = [post("early", created_at="2020-01-01"), post("late", created_at="2021-01-01", event="e1")]
    workspace = curate(rows, {"split.protocol": "event"}, ordinary=ordinary)
    assert ledger(workspace) == [("early", None), ("late", "repeat")]
    assert by_id(workspace, "event")["early"] == "e1"


def test_the_later_source_wins(curate):
    workspace = curate([post("x", "disputed")], later=[post("x", "disputed", label="real")])
    assert by_id(workspace, "label")["x"] == 0


def test_a_source_without_splits_corrects_and_extends_a_given_one(curate):
    ordinary = [row | {"split": "train" if n < 30 else "test"} for n, row in enumerate(text_posts(40))]
    workspace = curate([], later=[post("fix", ordinary[30]["text"]), post("new")], ordinary=ordinary)
    assert (by_id(workspace, "label")["p30"], by_id(workspace, "split")["p30"]) == (1, "test")
    assert by_id(workspace, "split")["new"] in ("train", "val")


def test_a_given_test_split_is_never_thinned_and_its_copies_are_marked(curate):
    ordinary = [row | {"split": "Train"} for row in text_posts(40)]
    rows = [post(f"t{n}", image="a.png", label=["real", "fake"][n % 2], split="test") for n in range(3)]
    rows += [post("twin", image="a.png", split="train"), post("cousin", "new words", "a.png", split="train")]
    workspace = curate(
        [*rows, post("fresh", image="b.png", split="test")], {"dedupe.max_per_image": 1}, ordinary=ordinary
    )
    splits = pl.read_parquet(workspace.splits)
    assert dict(splits.filter(split="test").select("id", "seen").rows()) == {"t0": 1, "t1": 1, "t2": 1, "fresh": 0}
    assert "twin" not in splits["id"]
    assert len(splits.filter(split="val")) == pytest.approx(41 / 8, abs=1)
    assert splits["key"].is_unique().all()


def test_a_split_file_places_posts_and_drops_the_rest(curate, tmp_path):
    names = ["train"] * 20 + ["validate"] * 8 + ["test"] * 12
    given = write_table(
        tmp_path / "s.csv", [{"post_id": f"p{n}", "split": s, "event": "E"} for n, s in enumerate(names)]
    )
    workspace = curate([post("x")], {"split.file": str(given)})
    assert ledger(workspace) == [("x", "not_in_split_file")]
    assert list(by_id(workspace, "split").values()) == [name.replace("validate", "val") for name in names]
    assert set(by_id(workspace, "event").values()) == {"e"}


def test_a_protocol_without_its_column_says_so(curate):
    with pytest.raises(EanbsError, match="needs a readable `created_at`"):
        curate([], {"split.protocol": "time"})


def test_the_data_report_keeps_text_as_text(curate):
    hostile = "<script>alert(1)</script>"
    workspace = curate([post(hostile, hostile, label="", event=hostile)], until="validate")
    page = workspace.data_report.read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page


@pytest.mark.parametrize("image", ["", "a.png"])
def test_the_data_report_has_rows_on_images_only_if_a_post_has_one(curate, image):
    page = curate([post("one", image=image)], until="validate").data_report.read_text()
    assert ("With image" in page) == ("whether there is an image" in page) == bool(image)


def test_the_picture_shortcut_shows_what_a_random_split_would_leak():
    pictures = [str(n // 4) for n in range(40)]
    posts = pl.DataFrame(
        {"picture": pictures, "image": pictures, "event": "e", "label": [n // 4 % 2 for n in range(40)]}
    )
    posts = posts.with_columns(split=pl.Series(["train"] * 32 + ["test"] * 8))
    assert ("the picture", 0.5, 1.0) in shortcuts(posts)
    assert {at_random for name, _, at_random in shortcuts(posts) if name != "the picture"} == {0.5}


@pytest.mark.parametrize(
    ("check", "damage"),
    [
        ("schema", lambda splits: splits.clear()),
        ("schema", lambda splits: splits.drop("group")),
        ("schema", lambda splits: splits.with_columns(label=pl.lit(None, pl.Int8))),
        ("unique_keys", lambda splits: pl.concat([splits, splits.head(1)])),
        ("both_labels", lambda splits: splits.filter((pl.col("split") != "val") | (pl.col("label") == 1))),
        ("both_labels", lambda splits: splits.filter(pl.col("split") != "test")),
        ("shares", lambda splits: splits.with_columns(pl.col("split").replace({"train": "val", "val": "train"}))),
        ("sides_apart", lambda splits: splits.with_columns(group=pl.lit("one"))),
    ],
)
def test_each_check_can_fail(scratch, check, damage):
    damage(pl.read_parquet(scratch.splits)).write_parquet(scratch.splits)
    with pytest.raises(EanbsError, match="Validation failed"):
        run_stages(scratch, "validate", "validate")
    assert check in [each["name"] for each in json.loads(scratch.validation.read_text()) if not each["passed"]]


def test_a_failure_names_the_rows(scratch):
    splits = pl.read_parquet(scratch.splits)
    splits.with_columns(label=pl.when(pl.int_range(pl.len()) == 50).then(7).otherwise("label")).write_parquet(
        scratch.splits
    )
    with pytest.raises(EanbsError, match=rf"\(ids: {splits['id'][50]}\)"):
        run_stages(scratch, "validate", "validate")


def test_a_mention_makes_no_copies_but_in_a_workspace_that_keeps_its_split():
    texts = ["转发@张三今晚将发生八级地震", "转发@李四明天全市正常供水"]
    posts = pl.DataFrame({"row": [0, 1], "key": ["a", "b"], "picture": None, "text": texts, "words": ""})
    stored = Params.checked({"sources": [{"path": "a"}], "quality": {"min_side": 32}})
    groups = [group_posts(posts, each.quality.rules)[0]["group"] for each in (Params(sources=stored.sources), stored)]
    assert [each.n_unique() for each in groups] == [2, 1]
