import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import binary_cross_entropy_with_logits

from psod_core.backbone import View
from psod_core.config import PSODConfig
from psod_core.losses import level_quality, mask_loss, match, pair_losses
from psod_core.masks import crisp, despeckle, to_alpha
from psod_core.network import PSODNetwork
from psod_core.prompts import Prompt


@pytest.mark.parametrize("backbone", ["branch", "davit_tiny"])
def test_each_task_trains_its_own_experts_and_embedding(backbone):
    config = PSODConfig(backbone=backbone, size=64, width=32)
    network = PSODNetwork(config)
    view = View(torch.rand(1, 3, *[config.photo_size] * 2), torch.randn(1, 16, 1536))

    def used(loss):
        network.zero_grad()
        loss(network.backbone.remember(view)).sum().backward()
        return " ".join(name for name, w in network.named_parameters() if w.grad is not None)

    masks = used(lambda memory: network.decoder(network.canvas(memory), Prompt().draw(8)[None]))
    quality = used(lambda memory: network.quality(memory, torch.tensor([0]), torch.rand(1, 32, 32)))
    assert "p_ffn" in masks and "q_ffn" not in masks and "mask_embedding" not in masks
    assert "q_ffn" in quality and "p_ffn" not in quality and "mask_embedding" in quality


def test_davit_has_experts_in_its_spatial_and_its_channel_blocks():
    backbone = PSODNetwork(PSODConfig(backbone="davit_tiny", size=64)).backbone
    kinds = {type(m).__name__ for m in backbone.modules() if hasattr(getattr(m, "mlp", 0), "q_ffn")}
    assert kinds == {"SpatialBlock", "ChannelBlock"}


def test_the_loss_is_the_papers():
    logits, truth = torch.zeros(10, 10), torch.ones(10, 10)
    entropy = binary_cross_entropy_with_logits(logits, truth)
    assert mask_loss(logits, truth) == pytest.approx(2.5 * entropy + 1 - 101 / 151)
    assert [level_quality(level) for level in (1, 2, 3, 4)] == [0, 0.33, 0.67, 1]


@given(order=st.permutations(range(5)), count=st.integers(1, 5))
def test_each_true_mask_goes_to_the_token_that_fits_it(order, count):
    truths = torch.eye(5)[:, None].expand(5, 4, 5)
    logits = (8 * truths - 4)[list(order)]
    losses = pair_losses(logits, truths[:count])
    torch.testing.assert_close(losses[2, 0], mask_loss(logits[2], truths[0]))
    assert match(losses).tolist() == [order.index(truth) for truth in range(count)]


def test_more_true_masks_than_tokens_all_get_one():
    assert match(torch.tensor([[0.0, 1, 2], [3, 0, 1]])).tolist() == [0, 1, 1]


def test_a_doubtful_region_comes_out_opaque_and_a_speck_goes():
    logits = torch.full((64, 64), -4.0)
    logits[8:40, 8:40], logits[50, 50], logits[20, 20] = 0.6, 0.3, -0.3
    alpha = to_alpha(crisp(despeckle(logits, 0.01)[None], 3))[0]
    assert (alpha[20, 20], alpha[30, 30], alpha[50, 50]) == (1, 1, 0)
