"""No text or table crashes a reader, and no disguise changes what a model reads. The examples are seeded."""

import gzip
import html
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eanbs import EanbsError
from eanbs.config import Source
from eanbs.copies.texts import normalised_text, wording
from eanbs.preprocessing.text.cleaning import clean
from eanbs.preprocessing.text.ngrams import ngram_ids
from eanbs.sources.reader import FOR_REVIEW, Reader
from eanbs.sources.roles.dates import parse_dates
from eanbs.sources.snapshot import take_snapshot

seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def shifted(capitals, small):
    letters = {ord("A") + n: capitals + n for n in range(26)} | {ord("a") + n: small + n for n in range(26)}
    return lambda text: text.translate(letters)


DISGUISES = {
    "bold": shifted(0x1D5D4, 0x1D5EE),
    "full width": shifted(0xFF21, 0xFF41),
    "circled": shifted(0x24B6, 0x24D0),
    "struck through": "\u0336".join,
    **{f"U+{ord(mark):04X}": mark.join for mark in "\u00ad\u200b\u200d\u2060\u200e\ufe0f\U000e0020"},
    "paragraph": lambda text: (
        f'<p>{html.escape(text)} <a href="https://a.example" rel="tag"><span>https://</span>a.example</a></p>'
    ),
    "escaped twice": lambda text: html.escape(html.escape(text)),
    "twarc's line breaks": lambda text: "https://t.co/a\\n" + text.replace(" ", "\\n"),
    "JSON twice": lambda text: json.dumps(text)[1:-1],
    "bare links": lambda text: f"www.a.example {text} news.example/a/b pic.x.com/Ab1",
}
WORDS = [
    "SHOCKING",
    "the",
    "ferry",
    "can’t",
    "naïve",
    "Zürich",
    "R&D",
    "5",
    "<",
    "#news",
    "мост",
    "закрыт",
    "大桥",
    "🦈",
]
TEXTS = st.lists(st.sampled_from(WORDS), min_size=3, max_size=20).map(" ".join)


@seeded
@given(TEXTS, st.sampled_from(list(DISGUISES)), st.sampled_from(["light", "paper"]))
def test_no_disguise_changes_a_models_input(text, disguise, cleaning):
    assert clean(DISGUISES[disguise](text), cleaning) == clean(text, cleaning)
    assert clean(text) == text


@seeded
@given(TEXTS, st.sampled_from([1, 2]))
def test_text_that_was_encoded_twice_is_mended(text, times):
    garbled = text = f"{text} can’t"
    for _ in range(times):
        garbled = garbled.encode().decode("latin-1")
    assert clean(garbled) == clean(str(text.encode())) == text


@pytest.mark.parametrize(
    "text", ["a<b and c>d", "Amazon.com fires 9", "U.S./Canada and/or 24/7", "I <3 it, 2<3", "ann@b.example"]
)
def test_what_only_looks_like_a_tag_or_a_link_stays(text):
    assert clean(text) == text


def test_small_capitals_are_read_and_markup_makes_no_copies():
    assert clean("ᴛʜᴇ ꜰᴇʀʀʏ 🅽🅴🆆🆂") == "the ferry NEWS"
    assert wording(DISGUISES["paragraph"]("Short one")) == ""


PIECES = [
    *',;|\t\n\r"\\ []{}:<>&\0\ud83dé',
    "text",
    "id",
    "image",
    "null",
    "data:;base64,",
    "http://a",
    "\\u",
    "2024",
    "-01",
    "UTC+",
]
SOUP = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
KEYS = (
    "id id_str text full_text data includes media media_keys attachments referenced_tweets tweets users author_id uri"
)
KEYS += (
    " record post embed images content reblog media_attachments type date messages source_platform legacy image meta"
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "a", "message", "retweeted"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=6),
    max_leaves=25,
)


def read_or_refuse(folder, name, content):
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    with suppress(EanbsError), take_snapshot(Reader(Source(path=name), folder, FOR_REVIEW)) as posts:
        assert all(isinstance(cell, str) and cell.encode() is not None for row in posts for cell in row.cells.values())


@seeded
@given(SOUP | st.text())
def test_no_text_crashes_the_cleaning_or_the_dates(text):
    assert clean(text).encode() is not None
    (instant,), problem = parse_dates([text])
    assert bool(instant) + bool(problem) == bool(text.strip())


@seeded
@given(
    st.sampled_from(["a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.json", "a.xlsx", "a.parquet"]),
    st.sampled_from([b"", b"text,image\n", b"text\timage\n", b'{"text": "a", "image": "']),
    st.binary(max_size=60) | SOUP.map(lambda text: text.encode(errors="surrogatepass")),
)
def test_no_bytes_crash_a_reader(tmp_path_factory, name, start, rest):
    read_or_refuse(tmp_path_factory.getbasetemp(), name, start + rest)


@seeded
@given(st.lists(JSON, min_size=1, max_size=3))
def test_no_json_crashes_a_layout(tmp_path_factory, values):
    read_or_refuse(tmp_path_factory.getbasetemp(), "a.jsonl", "\n".join(map(json.dumps, values)).encode())


@pytest.mark.parametrize(
    "text",
    ["E.coli/salmonella found", "Node.js/Deno is down", "Dose 5.mg/kg-day", "B.sc/M.sc results", "It ends.so/they say"],
)
def test_words_that_look_like_a_link_stay_but_in_released_bundles(text):
    assert clean(f"{text} bit.ly/abc news.it/2030/a fb.watch/aB3xZ") == text != clean(text, "light-2")


def test_a_mention_takes_no_sentence_with_it():
    quake, water = "转发@张三今晚将发生八级地震", "@bob明天全市正常供水"
    assert (normalised_text(quake), normalised_text(water), normalised_text("@张三 地震//@李四:真的")) == (
        "转发张三今晚将发生八级地震",
        "明天全市正常供水",
        "地震真的",
    )
    assert normalised_text(quake, "light-2") == "转发"
    assert (ngram_ids([quake], "light-2") == ngram_ids(["转发@"])).all()
