"""The DPT head: per-pixel embeddings in the text's space."""

from torch import Tensor, nn

from psod_core.layers import ConvUnit, resample
from textsod.model.aligned_encoder import Aligned
from textsod.model.pixels import Pixels


class DPTHead(nn.Module):
    """Reassembles several depths of the aligned encoder and fuses them from the deepest down.

    What it learns is a residual on the encoder's own dense read-out. That starts at zero, so every
    phrase begins with all that the pretrained pair knows of it.
    """

    def __init__(self, depths: int, channels: int, guide: int, width: int, embedding: int) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.1)
        self.reassemble = nn.ModuleList(nn.Linear(channels, width) for _ in range(depths))
        self.readout = nn.Linear(embedding, width)
        self.fusion = nn.ModuleList(ConvUnit(width) for _ in range(depths))
        self.guide = nn.Linear(guide, width)
        self.refine = ConvUnit(width)
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, embedding, bias=False)
        nn.init.zeros_(self.project.weight)

    def forward(self, aligned: Aligned, guide: Tensor) -> Pixels:
        """Embeddings on the guide's grid."""
        scale = aligned.dense.shape[-1] ** 0.5
        fused = self.readout(aligned.dense * scale)
        layers = aligned.layers.chunk(len(self.fusion), -1)[::-1]
        for layer, reassemble, fusion in zip(layers, self.reassemble, self.fusion, strict=True):
            fused = fusion(fused + self.dropout(reassemble(layer)))
        fused = self.refine(resample(fused, guide.shape[1]) + self.guide(guide))
        hidden = self.dropout(self.norm(fused)) / (4 * scale)
        return Pixels.of(aligned.dense, hidden, self.project.weight.T)
