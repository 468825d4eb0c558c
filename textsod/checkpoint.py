"""A whole checkpoint: the text model's part, PSOD's, and the edge refiner's."""

from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load

from psod_core.checkpoint import load_edges, load_psod, save_network
from psod_core.edges.network import EdgeNetwork
from psod_core.network import PSODNetwork
from psod_core.records import digest
from psod_core.store import Name, fitting, halves, load_part, save_part
from textsod.config import ModelConfig
from textsod.model.network import TextHead

CONFIG, WEIGHTS = "config.json", "text_head.safetensors"
NOUNS, EMBEDDINGS = "nouns.txt", "nouns.safetensors"


@dataclass(frozen=True, eq=False)
class TextModel:
    """What was trained of Text-Guided SOD, without the frozen encoders."""

    config: ModelConfig
    head: TextHead
    nouns: list[str]  # Their embeddings are `head.common_space.nouns`.

    @classmethod
    def load(cls, name: Name = "default") -> TextModel:
        """Open this part of a checkpoint."""
        config, files = load_part(name, CONFIG, ModelConfig, (WEIGHTS, EMBEDDINGS, NOUNS))
        with fitting(name, WEIGHTS):
            weights = load(files[WEIGHTS])
            taught = len(weights.get("taught", ()))
            head = TextHead(config, load(files[EMBEDDINGS])["embeddings"], taught)
            head.load_state_dict(weights)
        return cls(config, head.eval(), files[NOUNS].decode().splitlines())


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All three parts. They are trained apart, and none invalidates another."""

    text: TextModel
    psod: PSODNetwork
    edges: EdgeNetwork

    def digest(self) -> str:
        """Identifies the configs and the weights."""
        weights = [halves(part.state_dict()) for part in (self.text.head, self.psod, self.edges)]
        configs = [self.text.config, self.psod.config, self.edges.config]
        return digest(repr([*configs, *map(digest, weights)]))

    def save(self, folder: Path) -> None:
        """Write the files, with the weights in fp16."""
        head = self.text.head
        contents = {
            WEIGHTS: halves(head.state_dict()),
            EMBEDDINGS: halves({"embeddings": head.common_space.nouns}),
            NOUNS: "".join(f"{noun}\n" for noun in self.text.nouns).encode(),
        }
        save_network(self.psod, folder)
        save_network(self.edges, folder)
        save_part(folder, CONFIG, self.text.config, contents)

    @classmethod
    def load(cls, name: Name = "default") -> Checkpoint:
        """Open a shipped checkpoint by name, a folder, or a hub repository ("owner/name")."""
        return cls(TextModel.load(name), load_psod(name), load_edges(name))
