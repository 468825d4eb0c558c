import copy
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from psod_core.layers import to_grid
from textsod.checkpoint import TextModel
from textsod.model import voting
from textsod.model.aligned_encoder import Aligned
from textsod.model.network import TextHead
from textsod.model.pixels import Pixels
from textsod.model.saliency import broadcast


@pytest.fixture(scope="module")
def shipped():
    return TextModel.load()


def features(patches):
    torch.manual_seed(0)
    dense = normalize(torch.randn(1, patches, 768), dim=-1)
    return torch.randn(1, 64, 1536), Aligned(torch.randn(1, patches, 2304), dense, dense[:, 0])


@given(rows=st.lists(st.integers(0, 999), min_size=2, max_size=5))
def test_labels_in_one_batch_never_meet(shipped, rows):
    head, (layers, aligned) = shipped.head, features(16)
    with torch.no_grad():
        guide = head.guide(layers)
        space = head.embed(aligned, guide)
        guidance = head.sfe.guidance(to_grid(guide.tokens), torch.rand(1, 3, 64, 64))
        text = head.common_space.nouns[rows][None]
        together, alone = (head.answer(space, guide, labels) for labels in (text, text[:, -1:]))
        maps = [head.sfe(answer.logits, guidance)[:, -1] for answer in (together, alone)]
    torch.testing.assert_close(*maps, atol=2e-3, rtol=1e-3)
    torch.testing.assert_close(together.presence[:, -1:], alone.presence, atol=2e-3, rtol=1e-3)


@torch.no_grad()
def test_the_dpt_head_starts_as_the_pretrained_read_out_and_ships_trained(shipped):
    layers, aligned = features(64)
    fresh = TextHead(shipped.config, shipped.head.common_space.nouns).eval()
    before, after = (
        head.embed(aligned, head.guide(layers)).pixels.at(torch.arange(64)[None])
        for head in (fresh, shipped.head)
    )
    torch.testing.assert_close(before, aligned.dense)
    assert (after - aligned.dense).norm(dim=-1).mean() > 0.01


@torch.no_grad()
def test_the_dpt_head_has_no_say_on_a_word_that_was_never_taught(shipped):
    (layers, aligned), without = features(64), copy.deepcopy(shipped.head)
    without.dpt.project.weight.zero_()
    rows = [shipped.nouns.index(noun) for noun in ("cup", "lightbulb")]
    text = shipped.head.common_space.nouns[rows][None]
    assert shipped.head.familiarity(text)[0].tolist() == pytest.approx([1, 0], abs=0.01)
    one, other = (
        head.answer(head.embed(aligned, guide := head.guide(layers)), guide, text).logits[0]
        for head in (shipped.head, without)
    )
    assert not torch.allclose(one[0], other[0], atol=0.01)
    assert torch.equal(one[1], other[1])


@torch.no_grad()
def test_a_pooled_embedding_that_fits_an_unfamiliar_word_vouches_for_it(shipped):
    (layers, aligned), without = features(64), copy.deepcopy(shipped.head)
    without.blend = replace(without.blend, trust=0)
    text = shipped.head.common_space.nouns[shipped.nouns.index("lightbulb")][None, None]
    aside = normalize(aligned.whole - (aligned.whole @ text[0].T) * text[0])

    def gain(cosine):
        seen = aligned._replace(whole=cosine * text[0] + (1 - cosine**2) ** 0.5 * aside)
        one, other = (
            head.answer(head.embed(seen, guide := head.guide(layers)), guide, text).presence
            for head in (shipped.head, without)
        )
        return float(one - other)

    assert gain(0.13) > 2
    assert gain(0.05) == gain(-0.05) == 0  # A poor fit says nothing against it.


def test_teaching_adds_each_phrase_once(shipped):
    head = TextHead(shipped.config, nouns := shipped.head.common_space.nouns)
    text = nouns[[shipped.nouns.index(noun) for noun in ("car", "truck", "banana")]]
    assert head.familiarity(text[None]).tolist() == [[0, 0, 0]]
    head.teach(text[:1])
    head.teach(text[:1])
    assert len(head.taught) == 1
    assert head.familiarity(text[None])[0].tolist() == pytest.approx([1, 0, 0], abs=0.01)


def test_factored_pixels_act_as_the_unit_vectors_that_they_stand_for():
    dense, text = features(16)[1].dense, normalize(torch.randn(1, 3, 768), dim=-1)
    hidden, basis, weights = torch.randn(1, 16, 8), torch.randn(8, 768) / 90, torch.rand(1, 2, 16)
    pixels, whole = Pixels.of(dense, hidden, basis), normalize(dense + hidden @ basis, dim=-1)
    torch.testing.assert_close(pixels.at(torch.arange(16)[None]), whole)
    torch.testing.assert_close(pixels.cosines(text), (dense @ text.mT, whole @ text.mT))
    torch.testing.assert_close(pixels.coarse_cosines(dense @ text.mT, text[0]), whole @ text.mT)
    mean = normalize(weights, p=1, dim=-1) @ (dense + hidden @ basis)
    torch.testing.assert_close(pixels.pooled(weights)[1], mean)


def test_saliency_weighs_but_does_not_veto():
    evidence = torch.tensor([6.0, -6.0]).expand(1, 1, 2, 2)
    plain, salient = broadcast(evidence, torch.tensor([[[0.0, 1.0]]]), floor=1.0).flatten()
    assert salient > plain > 0


def test_the_vote_weighs_score_by_saliency_and_ignores_order():
    assert voting.rank(["spoon", "cup"], [0.99, 0.9], [0.05, 0.7]) == [1, 0]
    assert voting.rank(["spoon", "cup"], [0.99, 0.5], [0.1, 0.1]) == [0, 1]
    assert voting.rank(["mug", "cup"], [0.9, 0.9], [0.5, 0.5]) == [1, 0]
