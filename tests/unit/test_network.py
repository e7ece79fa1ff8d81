import pytest
import torch
from torch.nn import functional

from eanbs.config import Model
from eanbs.model.blocks import Adversary, SimilarityReasoning, Words, unit
from eanbs.model.features import Feature
from eanbs.model.network import Eanbs, Sizes
from eanbs.training.loop import modality_dropout

FEATURES = (
    Feature("text_vector", "text", 12),
    Feature("caption_embedding", "text", 8, aligned=True),
    Feature("regions", "image", 10),
    Feature("image_embedding", "image", 8, aligned=True),
)
SIZES = Sizes(vocabulary=20, known_words=19, word_width=16, features=FEATURES, events=3)


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = Eanbs(SIZES, Model(), adversary=0.5)
    for module in network.modules():
        if isinstance(module, Words):
            module.rows[:] = torch.arange(20)
    return network.eval()


@pytest.fixture
def inputs():
    torch.manual_seed(1)
    return {
        "input_ids": torch.randint(1, 20, (4, 6)),
        "attention_mask": torch.ones(4, 6, dtype=torch.int64),
        "text_vector": torch.randn(4, 12),
        "regions": torch.randn(4, 49, 10),
        "caption_embedding": unit(torch.randn(4, 8)),
        "image_embedding": unit(torch.randn(4, 8)),
        "text_mask": torch.ones(4, dtype=torch.int64),
        "image_mask": torch.ones(4, dtype=torch.int64),
    }


LABELS, EVENTS = torch.tensor([0.0, 1, 0, 1]), torch.tensor([0, 1, 2, -1])


@pytest.mark.parametrize("weight", [0.1, 1.0])
def test_the_reversed_gradient_is_minus_lambda_times_the_plain_one(weight):
    adversary = Adversary(8, 4, 3, weight)
    features = torch.randn(4, 8, requires_grad=True)
    wanted = [features, adversary.layers[0].weight]
    reversed_features, reversed_own = torch.autograd.grad(adversary(features, EVENTS), wanted)
    plain = functional.cross_entropy(adversary.layers(features), EVENTS, ignore_index=-1)
    plain_features, plain_own = torch.autograd.grad(plain, wanted)
    torch.testing.assert_close(reversed_features, -weight * plain_features)
    torch.testing.assert_close(reversed_own, plain_own)


def test_a_step_helps_the_event_head_and_hinders_it_through_the_features(network, inputs):
    """Negating both the loss and the gradient would turn this round."""

    def event_loss():
        return network.losses(inputs, LABELS, EVENTS)["event"]

    before = event_loss()
    before.backward()
    torch.optim.SGD(network.project_text.parameters(), 0.05).step()
    hindered = event_loss()
    torch.optim.SGD(network.adversary.parameters(), 0.05).step()
    assert before < hindered > event_loss()


def test_the_label_loss_is_cross_entropy_of_the_logits(network, inputs):
    p_fake = network(inputs).sigmoid()
    expected = -torch.where(LABELS == 1, p_fake, 1 - p_fake).log().mean()
    torch.testing.assert_close(network.losses(inputs, LABELS, EVENTS)["label"], expected)


def test_padding_changes_no_output(network, inputs):
    padded = inputs | {
        "input_ids": torch.cat([inputs["input_ids"], torch.randint(1, 20, (4, 9))], 1),
        "attention_mask": functional.pad(inputs["attention_mask"], (0, 9)),
    }
    torch.testing.assert_close(network.fuse(padded), network.fuse(inputs))


@pytest.mark.parametrize(
    ("mask", "ignored"),
    [("text_mask", ["input_ids", "text_vector", "caption_embedding"]), ("image_mask", ["regions", "image_embedding"])],
)
def test_a_missing_modality_has_no_say(network, inputs, mask, ignored):
    other = inputs | {name: inputs[name].flip(0) for name in ignored}
    assert not torch.allclose(network(inputs), network(other))
    hidden = {mask: torch.zeros(4, dtype=torch.int64)}
    torch.testing.assert_close(network(inputs | hidden), network(other | hidden))


def test_skipping_absent_images_changes_no_other_post(network, inputs):
    mixed = network(inputs | {"image_mask": torch.tensor([1, 0, 0, 1])})
    torch.testing.assert_close(mixed[[0, 3]], network(inputs)[[0, 3]])


def test_every_parameter_gets_a_gradient(network, inputs):
    sum(network.losses(inputs, LABELS, EVENTS).values()).backward()
    assert [name for name, each in network.named_parameters() if each.grad is None or not each.grad.any()] == []


def test_hiding_never_takes_a_posts_only_modality():
    torch.manual_seed(0)
    masks = {"text_mask": torch.ones(4000, dtype=torch.int64), "image_mask": torch.arange(4000) % 2}
    hidden = modality_dropout(masks, 0.4)
    assert (hidden["text_mask"] + hidden["image_mask"]).min() == 1
    assert (hidden["text_mask"] * hidden["image_mask"]).sum().item() == pytest.approx(0.6 * 2000, rel=0.06)


def test_the_similarity_branch_learns_what_neither_modality_knows():
    """The label is whether text and image show the same one of four things. Each alone is independent of it."""
    torch.manual_seed(0)
    word_of, look_of = torch.randn(4, 12), torch.randn(4, 12)
    to_words, to_regions, classify = torch.nn.Linear(12, 16), torch.nn.Linear(12, 16), torch.nn.Linear(32, 1)
    branch = SimilarityReasoning(16, 32, 3)
    optimiser = torch.optim.Adam(torch.nn.ModuleList([to_words, to_regions, branch, classify]).parameters(), 0.003)

    def guess(count):
        said, matches = torch.randint(4, (count,)), torch.rand(count) < 0.5
        shown = torch.where(matches, said, (said + torch.randint(1, 4, (count,))) % 4)
        words = unit(to_words(word_of[said, None] + 0.3 * torch.randn(count, 5, 12)))
        regions = unit(to_regions(look_of[shown, None] + 0.3 * torch.randn(count, 9, 12)))
        return classify(branch(words, torch.ones(count, 5, dtype=torch.bool), regions)).squeeze(1), matches

    for _ in range(300):
        logits, matches = guess(64)
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(logits, matches.float()).backward()
        optimiser.step()
    logits, matches = guess(1000)
    assert ((logits > 0) == matches).float().mean() > 0.9
