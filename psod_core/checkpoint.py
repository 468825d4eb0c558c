"""PSOD's part of a checkpoint."""

from pathlib import Path

from safetensors.torch import load

from psod_core.config import PSODConfig
from psod_core.network import PSODNetwork
from psod_core.store import Name, fitting, halves, load_part, save_part

CONFIG, WEIGHTS = "psod.json", "psod.safetensors"


def save_psod(network: PSODNetwork, folder: Path) -> None:
    """Write its config, and its weights in fp16."""
    save_part(folder, CONFIG, network.config, {WEIGHTS: halves(network.state_dict())})


def load_psod(name: Name = "default") -> PSODNetwork:
    """From a shipped checkpoint's name, a folder, or a hub repository."""
    config, files = load_part(name, CONFIG, PSODConfig, [WEIGHTS])
    with fitting(name, WEIGHTS):
        network = PSODNetwork(config)
        network.load_state_dict(load(files[WEIGHTS]))
    return network.eval()
