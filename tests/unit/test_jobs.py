import io

import fsspec
import polars as pl
import pytest

from eanbs import EanbsError
from eanbs.config import Source
from eanbs.scoring import batch
from eanbs.scoring.batch import score_file
from eanbs.scoring.chunks import Scorer
from tests.helpers import encoded, picture, text_posts, write_table


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "CHUNK", 4)
    picture(0).save(tmp_path / "a.png")
    return write_table(tmp_path / "posts.csv", [row | {"image": "a.png"} for row in text_posts(12)])


def interrupted(table, scorer, out, monkeypatch, after):
    """The number of chunks that were scored, in a job that fails once it has scored `after`."""
    calls, score = [], Scorer.__call__

    def failing(*arguments):
        if len(calls) == after:
            raise KeyboardInterrupt
        calls.append(1)
        return score(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "__call__", failing)
        try:
            score_file(Source(path=str(table)), scorer, str(out))
        except KeyboardInterrupt:
            assert out.read_text() == "last night's"
    return len(calls)


@pytest.mark.parametrize(("change", "repeated"), [("nothing", 1), ("text", 2), ("image", 3), ("option", 3)])
def test_a_job_resumes_only_what_is_unchanged(trained, table, monkeypatch, change, repeated):
    scorer, out, unbroken = Scorer.of(trained.bundle), table.with_name("out.csv"), table.with_name("unbroken.csv")
    out.write_text("last night's")
    assert interrupted(table, scorer, out, monkeypatch, after=2) == 2
    if change == "text":
        table.write_text(table.read_text().replace("p1,", "p1,OMG "))
    elif change == "image":
        picture(1).save(table.with_name("a.png"))
    elif change == "option":
        scorer = Scorer.of(trained.bundle, fake_share=0.01)
    assert interrupted(table, scorer, out, monkeypatch, after=None) == repeated
    score_file(Source(path=str(table)), scorer, str(unbroken))
    assert out.read_bytes() == unbroken.read_bytes()
    assert not list(table.parent.glob("*.parts"))


def test_posts_images_and_output_may_be_urls_and_the_posts_a_folder(trained, table, tmp_path):
    scorer, store, posts = Scorer.of(trained.bundle), fsspec.filesystem("memory"), pl.read_csv(table)
    score_file(Source(path=str(table)), scorer, str(tmp_path / "local.csv"))
    posts[:5].write_parquet(first := io.BytesIO())
    stray = pl.DataFrame({"id": ["x", "y"], "text": "a", "image": ["gone.png", "../secret.png"]})
    store.pipe("/job/inbox/1.parquet", first.getvalue())
    store.pipe("/job/inbox/2.csv", posts[5:].write_csv().encode("utf-16"))
    store.pipe("/job/inbox/3.jsonl", stray.write_ndjson().encode())
    store.pipe("/job/inbox/_SUCCESS", b"")
    store.pipe({"/job/images/a.png": encoded(picture(0)), "/job/secret.png": encoded(picture(1))})
    source = Source(path="memory://job/inbox", images="memory://job/images")
    score_file(source, scorer, "memory://job/out/scores.csv")

    scores = pl.read_csv(store.cat("/job/out/scores.csv"))
    assert scores["p_fake"][:12].to_list() == pytest.approx(pl.read_csv(tmp_path / "local.csv")["p_fake"].to_list())
    assert scores["image_problem"][12:].to_list() == ["missing", "outside_root"]
    assert store.find("/job/out") == ["/job/out/scores.csv"]
    with pytest.raises(EanbsError, match="lies among its tables"):
        score_file(source, scorer, "memory://job/inbox/scores.csv")
