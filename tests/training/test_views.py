import pytest
import torch

from psod_core.layers import to_grid
from textsod.training.text.views import GRIDS, View


def photo(value):
    """Every feature is `value` in the top left quarter, and 0 elsewhere."""

    def grid(side):
        return torch.zeros(side, side).index_fill(0, torch.arange(side // 2), value) * (
            torch.arange(side) < side // 2
        )

    features = {name: grid(side).view(-1, 1) for name, side in zip(GRIDS, (8, 4, 4), strict=True)}
    return features | {"rgb": grid(64)[None], "whole": torch.tensor([1.0, value])}


@pytest.mark.parametrize("axis", [-1, -2])
@pytest.mark.parametrize("first", [True, False])
def test_a_mask_stays_on_its_own_photos_features(axis, first):
    view = View(photo(1), photo(1)["rgb"]).beside(photo(2), 0.5, axis, first).mirrored()
    assert view.masks.mean() == 1 / 8
    assert torch.equal(view.masks, (view.features["rgb"] == 1).float())
    for name in GRIDS:
        grid = to_grid(view.features[name][None])[0]
        step = 64 // grid.shape[-1]
        assert torch.equal(grid, view.features["rgb"][:, ::step, ::step])
    assert (view.features["rgb"] == 2).float().mean() == 1 / 8
