"""The two parts of a checkpoint that need no text: PSOD with MQP, and the edge refiner."""

from collections.abc import Callable
from pathlib import Path

from safetensors.torch import load
from torch import nn

from psod_core.config import PSODConfig
from psod_core.edges.network import EdgeConfig, EdgeNetwork
from psod_core.network import PSODNetwork
from psod_core.store import Config, Name, fitting, halves, load_part, save_part


def save_network(network: PSODNetwork | EdgeNetwork, folder: Path) -> None:
    """Write its config, and its weights in fp16."""
    part = "psod" if isinstance(network, PSODNetwork) else "edges"
    weights = {f"{part}.safetensors": halves(network.state_dict())}
    save_part(folder, f"{part}.json", network.config, weights)


def load_psod(name: Name = "default") -> PSODNetwork:
    """From a shipped checkpoint's name, a folder, or a hub repository."""
    return _load(name, "psod", PSODConfig, PSODNetwork)


def load_edges(name: Name = "default") -> EdgeNetwork:
    """Likewise."""
    return _load(name, "edges", EdgeConfig, EdgeNetwork)


def _load[C: Config, N: nn.Module](
    name: Name, part: str, kind: type[C], build: Callable[[C], N]
) -> N:
    weights = f"{part}.safetensors"
    config, files = load_part(name, f"{part}.json", kind, [weights])
    with fitting(name, weights):
        network = build(config)
        network.load_state_dict(load(files[weights]))
    return network.eval()
