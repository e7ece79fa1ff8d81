"""Each baseline learns, and has what sets it apart."""

import random

import pytest
import torch
from sklearn.metrics import roc_auc_score

from eanbs.compare.plan import MODELS, ComparedModel, Trial
from eanbs.compare.runs import Runner
from eanbs.config import Params
from eanbs.demo import draw_picture, invent_text
from eanbs.training.initial_state import InitialState
from tests import tiny
from tests.helpers import build, write_table

NETWORKS = [name for name in MODELS if ComparedModel.load(name).network]


@pytest.fixture(scope="module")
def planted(tmp_path_factory, networks):
    """Both the words and the sky tell a fake."""
    folder, rng, rows = tmp_path_factory.mktemp("planted"), random.Random(0), []
    (folder / "data").mkdir()
    for number in range(100):
        fake, event = number % 2 == 1, ("flood", "storm")[number // 50]
        draw_picture(rng, lurid=fake).resize((96, 72)).save(folder / f"data/{number}.png")
        text = f"{invent_text(rng, event, fake)} {['update confirmed', 'shocking leaked'][fake]}"
        rows.append({"text": text, "image": f"{number}.png", "label": ["real", "fake"][fake], "event": event})
    settings = networks | {
        "train.learning_rate": 0.005,
        "train.batch_size": 16,
        "train.epochs": 10,
        "train.patience": 10,
    }
    workspace = build(folder / "work", write_table(folder / "data/posts.csv", rows), settings, until="features")
    params = Params.load(workspace.params)
    return Runner(workspace, params, lambda: None), params


@pytest.fixture(scope="module")
def made(planted):
    runner, params = planted
    training = runner.dataset.in_split("train")
    state = InitialState.learn(training, params)
    inputs = training.inputs(list(range(8)), torch.device("cpu"))

    def make(name):
        torch.manual_seed(0)
        network = ComparedModel.load(name).network(state.sizes, params)
        state.apply(network)
        return network.eval(), dict(inputs)

    return make


def losses(network, inputs):
    return network.losses(inputs, torch.arange(8.0) % 2, torch.arange(8) % 2)


def swapped(inputs, name):
    return inputs | {name: inputs[name].roll(1, 0)}


def gradient(loss, module):
    parts = torch.autograd.grad(loss, list(module.parameters()), retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


@pytest.mark.parametrize("name", MODELS[1:])
def test_it_learns_a_planted_signal(planted, name, tmp_path):
    runner, model = planted[0], ComparedModel.load(name)
    if model.text_encoder:
        model = type(model)(**vars(model) | {"text_encoder": tiny.write_bert(tmp_path)})
    assert roc_auc_score(runner.dataset.in_split("test").labels, runner.run(Trial(model, 0)).p_fake) > 0.9


@pytest.mark.parametrize("name", NETWORKS)
def test_it_reads_what_its_paper_says_and_no_padding(made, name):
    network, inputs = made(name)
    logits = network(inputs)
    read = {
        each
        for each in ("input_ids", "text_vector", "regions")
        if not torch.equal(network(swapped(inputs, each)), logits)
    }
    special = {
        "textual": {"input_ids"},
        "visual": {"regions"},
        **{each: {"text_vector", "regions"} for each in ("bdann", "roberta_cnn")},
        **{each: {"input_ids", "text_vector", "regions"} for each in ("eanbs", "no_similarity", "no_adversary")},
    }
    assert read == special.get(name, {"input_ids", "regions"})
    padded = inputs | {each: torch.nn.functional.pad(inputs[each], (0, 9)) for each in ("input_ids", "attention_mask")}
    assert torch.allclose(network(padded), logits, atol=1e-5)
    for modality, feature in (("image", "regions"), ("text", "input_ids"), ("text", "text_vector")):
        hidden = inputs | {f"{modality}_mask": torch.zeros(8, dtype=torch.int64)}
        assert torch.allclose(network(swapped(hidden, feature)), network(hidden), atol=1e-6)
        assert all(loss.isfinite() for loss in losses(network, hidden).values())


@pytest.mark.parametrize(
    ("name", "loss", "adversary"),
    [
        ("eann", "event", "adversary"),
        ("bdann", "event", "adversary"),
        ("mean", "event", "adversary"),
        ("mean", "modality", "modality_adversary"),
    ],
)
def test_an_adversary_sends_its_gradient_back_reversed(made, name, loss, adversary):
    network, inputs = made(name)
    reversed_ = gradient(losses(network, inputs)[loss], network.text)
    getattr(network, adversary).weight *= -1
    assert reversed_.any()
    assert torch.allclose(reversed_, -gradient(losses(network, inputs)[loss], network.text))
    assert getattr(network, adversary).weight < 0


def test_vqa_multiplies_its_modalities(made):
    network, inputs = made("vqa")
    for parameter in network.image.parameters():
        parameter.data.zero_()
    assert torch.equal(network(swapped(inputs, "input_ids")), network(inputs))


def test_neuraltalk_reads_the_image_before_the_first_word(made):
    network, inputs = made("neuraltalk")
    states, other_words, other_image = (
        network.states(each)[0] for each in (inputs, swapped(inputs, "input_ids"), swapped(inputs, "regions"))
    )
    assert torch.equal(states[:, 0], other_words[:, 0])
    assert not torch.equal(states[:, 1], other_image[:, 1])


def test_att_rnns_words_weigh_the_images_neurons(made):
    network, inputs = made("att_rnn")
    attention = network.fuse(inputs)[:, 32:] / network.image(inputs)
    assert torch.allclose(attention.mean(1), torch.ones(8), atol=1e-4)
    assert not torch.allclose(network.fuse(swapped(inputs, "input_ids"))[:, 32:], network.fuse(inputs)[:, 32:])


def test_mvae_has_the_kl_term_and_rebuilds_both_modalities_from_its_latent(made):
    network, inputs = made("mvae")
    mean, log_variance = network.encode(inputs)
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mean, (log_variance / 2).exp()), normal(0, 1)).mean()
    terms = losses(network, inputs)
    assert terms["kl"].item() == pytest.approx(expected.item(), rel=1e-3)
    assert gradient(terms["words"], network.image).any()
    assert gradient(terms["image"], network.lstm).any()
    assert losses(network, inputs)["image"] != terms["image"]


def test_mean_decodes_each_modality_from_its_own_features(made):
    network, inputs = made("mean")
    terms = losses(network, inputs)
    reached = {
        (loss, part): bool(gradient(terms[loss], getattr(network, part)).any())
        for loss in ("words", "image")
        for part in ("text", "image")
    }
    assert {pair for pair, moved in reached.items() if moved} == {("words", "text"), ("image", "image")}


def test_roberta_cnn_sees_where_a_region_lies_and_has_its_own_text_encoder(made, planted, tmp_path):
    for name, sees in (("roberta_cnn", True), ("bdann", False)):
        network, inputs = made(name)
        moved = network(inputs | {"regions": inputs["regions"].roll(3, 1)})
        assert torch.allclose(moved, network(inputs), atol=1e-5) != sees
    runner = planted[0]
    same = runner._with_encoder(planted[1].text.encoder).stored("text_vector")
    assert (same == runner.dataset.stored("text_vector")).all()
    assert ComparedModel.load("roberta_cnn").text_encoder == "FacebookAI/roberta-base"


def test_each_ablation_removes_its_part_alone(made):
    def live(name):
        network, inputs = made(name)
        parts = network.fuse(inputs).split([64, 64, 64, 32], 1)
        return [
            *(bool(part.any()) for part in parts),
            bool(gradient(losses(network, inputs)["event"], network.text_cnn).any()),
        ]

    missing = {name: [at for at, alive in enumerate(live(name)) if not alive] for name in MODELS[-4:]}
    assert missing == {"eanbs": [], "no_bert": [0], "no_similarity": [3], "no_adversary": [4]}
