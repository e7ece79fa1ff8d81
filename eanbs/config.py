"""A workspace's parameters, and the recipes that fill them in."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from eanbs.errors import EanbsError

SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}
MAX_FEED_POSTS = 4900
"""A sample of the feed has at most this many posts."""

Format = Literal["table", "mediaeval", "weibo"]
RulesVersion = Literal[1, 2]
Role = Literal["id", "text", "image", "label", "event", "created_at", "split", "url", "reach"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, serialize_by_alias=True
    )

    @classmethod
    def checked(cls, values: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise EanbsError(f"Bad parameter {'; '.join(problems)}.") from error


class Source(Section):
    path: str
    """A table, or the folder of a published set. Relative paths start at the workspace."""
    format: Format = "table"
    images: str | None = None
    """The folder that image paths start at. By default, the table's."""
    columns: dict[Role, str] = {}
    """Each role's columns or JMESPath paths, with commas between. An empty name leaves the role unread."""
    encoding: str | None = None
    fake: list[str] = []
    """Label values that mean fake, beside the usual words."""
    real: list[str] = []
    skip: list[str] = []
    """Rows with these labels are left out."""


class Quality(Section):
    require_image: bool = False
    """Drop a post without a usable image, instead of keeping its text."""
    min_side: int = Field(default=32, ge=1)
    """An image with a side shorter than this many pixels is rejected as `tiny`."""
    placeholders: list[str] = []
    """Files of pictures that stand in for a missing one, such as a host's "image removed"."""
    read_words: bool = True
    """Run OCR on images that are mostly text, and join the result to the post's text."""
    rules: RulesVersion = 2
    """The version of the OCR and text near-duplicate rules. A workspace of 0.3.0 has 1, which keeps its split."""

    @field_validator("rules", mode="before")
    @classmethod
    def _as_number(cls, rules: Any) -> Any:
        return int(rules) if rules in ("1", "2") else rules


class Dedupe(Section):
    max_per_image: int = Field(default=100, ge=1)
    """The most posts kept for one picture and its copies."""
    encoder: str = "facebook/dinov2-small"
    """Retrieves near-duplicate image candidates. Every recipe uses the same one, so that recipes share a split."""


class Split(Section):
    protocol: Literal["grouped", "event", "time", "given"] = "grouped"
    seed: int = Field(default=0, ge=0)
    file: str | None = None
    """A table of id, split and event, in place of the sources' own columns."""


class Text(Section):
    encoder: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    """A hub name or a folder."""
    cleaning: Literal["light", "paper"] = "light"
    """`paper` also strips punctuation, digits and short words."""
    max_tokens: int = Field(default=128, ge=8, le=512)


class Image(Section):
    encoder: str = "siglip2"
    """A name from the table in eanbs/encoders/table.py."""
    weights: str | None = None
    """Local weights in place of the hub's: a safetensors file with torchvision's keys, or a transformer's folder."""


class Model(Section):
    embeddings: Literal["word2vec", "encoder"] = "encoder"
    """Initializes the Text-CNN's embeddings: Word2Vec on the training split, or the text encoder's embeddings."""
    filters: int = Field(default=64, ge=1)
    """F, per convolution width."""
    joint_size: int = Field(default=64, ge=1)
    """c, the width shared by words and regions."""
    similarity_size: int = Field(default=32, ge=1)
    """q, the width of a similarity vector."""
    reasoning_steps: int = Field(default=3, ge=1)
    """N, the rounds of graph reasoning."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    blend: bool = True
    """Stack EANBS with a ridge regression, which also calibrates it, and give both the text encoder's middle layers."""
    all_encoders: bool = False
    """Encode every post's image, even where that adds nothing. `agreement` needs both of SigLIP 2's towers."""


class Train(Section):
    learning_rate: float = Field(default=0.001, gt=0)
    batch_size: int = Field(default=32, ge=1)
    epochs: int = Field(default=12, ge=1)
    patience: int = Field(default=3, ge=1)
    """Early stopping: the number of epochs without a better validation score."""
    folds: int = Field(default=3, ge=1, le=10)
    """Train this many networks, each holding out a fold of the training and validation groups. At 1, train one
    on the training split."""
    verdict_precision: float = Field(default=0.85, gt=0.5, lt=1, alias="precision")
    """The share of `fake` and of `real` verdicts that must be right on held-out posts. Its key is `precision`."""
    confidence: float = Field(default=0.95, gt=0.5, lt=1)
    """The confidence level of the bound on a verdict's error rate, from which that precision follows."""
    adversary: float = Field(default=0.1, ge=0)
    """λ, the weight of the reversed gradient."""
    hide_modality: float = Field(default=0.2, ge=0, lt=1)
    """Modality dropout rate: how often a training post loses its text or image. At 0, such posts get `review`."""


class Nightly(Section):
    inbox: str = "inbox"
    """Holds a folder for each day, such as 2030-01-31. Dagster operates the workspace once it exists."""
    columns: dict[Role, str] = {}
    encoding: str | None = None
    keep: list[str] = []
    """Columns to carry into the scores."""
    fake_share: float | None = Field(default=None, gt=0, lt=1)
    """The expected share of fakes in a day, as `--fake-share`. It affects the verdicts and the drift check."""
    feed_days: int = Field(default=7, ge=0, le=100)
    """Sample this many of the latest days as the feed, from which a model learns what ordinary posts look like."""
    desk: str | None = "desk"
    """Each day's posts are added to this desk, and its marks train the next model. With null, there is none."""
    budget: int = Field(default=200, ge=1, le=10_000)
    """The number of each day's cards that the desk queues for review."""
    fact_checks: list[str] = []
    """Files of published fact-checks, with which each day's posts are matched."""
    retention_days: int | None = Field(default=None, ge=1)
    """Scores, matches and the desk's unmarked posts are deleted after this many days. With null, nothing is."""
    settle_seconds: float = Field(default=120, ge=0)
    """How long files must stay unchanged before they count as complete."""
    max_bad_images: float = Field(default=0.1, ge=0, le=1)
    max_drift: float = Field(default=0.25, gt=0)
    """A day has drifted if its population stability index is above this."""
    min_groups: int = Field(default=20, ge=5)
    """The release gate needs at least this many groups of each label that neither model has seen."""

    def source(self, day: str) -> Source:
        """Return one day of the inbox as a source."""
        return Source(path=f"{self.inbox}/{day}", columns=self.columns, encoding=self.encoding)


class Demo(Section):
    posts: int = Field(default=400, ge=100)


class Params(Section):
    sources: list[Source] = Field(min_length=1)
    """Where two sources label one post, the later wins."""
    feed: list[Source] = []
    """Unlabelled posts like those that will be scored. A sample of them teaches the model what is ordinary."""
    demo: Demo | None = None
    """If set, the pipeline starts by generating synthetic posts."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds training. `split.seed` draws the split."""
    quality: Quality = Quality()
    dedupe: Dedupe = Dedupe()
    split: Split = Split()
    text: Text = Text()
    image: Image = Image()
    model: Model = Model()
    train: Train = Train()
    nightly: Nightly = Nightly()

    @model_validator(mode="before")
    @classmethod
    def _keep_paper_as_published(cls, values: Any) -> Any:
        """Default the keys that an older params.yaml lacks. Without `blend` (`paper`), OCR and `feed_days` are off."""
        with suppress(KeyError, TypeError):
            values = values | {"quality": {"rules": 1, **values["quality"]}}
            if values["model"]["blend"] is False:
                nightly = {"feed_days": 0, **values.get("nightly", {})}
                return values | {"quality": {"read_words": False, **values["quality"]}, "nightly": nightly}
        return values

    @field_validator("feed", mode="before")
    @classmethod
    def _as_sources(cls, feed: Any) -> Any:
        """Accept a single source in place of a list, and a path in place of a source."""
        listed = feed if isinstance(feed, list) else [feed] if feed else []
        return [{"path": each} if isinstance(each, str) else each for each in listed]

    @classmethod
    def load(cls, path: Path) -> "Params":
        if not path.is_file():
            raise EanbsError(f"{path.parent} is not a workspace: it has no {path.name}. Make one with `eanbs init`.")
        try:
            return cls.checked(yaml.safe_load(path.read_bytes()))
        except yaml.YAMLError as error:
            raise EanbsError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error

    def save(self, path: Path) -> None:
        path.write_text(yaml.safe_dump(self.model_dump(), sort_keys=False, allow_unicode=True), encoding="utf-8")

    def updated(self, settings: Mapping[str, object]) -> "Params":
        """Return a copy in which each dotted key, such as `split.seed`, has its new value."""
        values = self.model_dump()
        for key, value in settings.items():
            section: Any = values
            parts = key.split(".")
            for depth, part in enumerate(parts, 1):
                if not isinstance(section, dict) or part not in section:
                    choices = f" Choose from: {', '.join(section)}." if isinstance(section, dict) else ""
                    raise EanbsError(f"There is no parameter {key!r}.{choices}")
                if depth == len(parts):
                    section[part] = value
                section = section[part]
        return self.checked(values)


def parse_setting(value: str) -> object:
    """Read the value of `--set KEY=VALUE`. Each field converts its own string; only lists and null need YAML."""
    try:
        return yaml.safe_load(value) if value.startswith("[") or value == "null" else value
    except yaml.YAMLError as error:
        raise EanbsError(f"Cannot read {value!r} as a list. Write it as [one, two].") from error


RECIPES: dict[str, dict[str, object]] = {
    "aligned": {},
    "paper": {
        "quality.require_image": True,
        "quality.read_words": False,
        "text.encoder": "google-bert/bert-base-uncased",
        "text.cleaning": "paper",
        "image.encoder": "vgg19",
        "model.embeddings": "word2vec",
        "model.blend": False,
        "train.folds": 1,
        "train.adversary": 1.0,
        "train.hide_modality": 0.0,
        "nightly.feed_days": 0,
    },
    "small": {"image.encoder": "resnet18"},
}

# The paper cleans only tweets, and keeps one Weibo post per image.
PAPER_ON_WEIBO: dict[str, object] = {
    "text.encoder": "google-bert/bert-base-chinese",
    "text.cleaning": "light",
    "dedupe.max_per_image": 1,
}
