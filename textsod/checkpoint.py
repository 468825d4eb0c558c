"""A checkpoint on disk: config.json, the trained weights, and the reference nouns."""

import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors.torch import load, save
from torch import Tensor

from psod_core.errors import CheckpointError, DownloadError
from psod_core.hub import Pretrained
from textsod.config import FORMAT, ModelConfig, digest, parse
from textsod.files import write_atomically
from textsod.model.network import TextHead

CONFIG, WEIGHTS, NOUNS, EMBEDDINGS = (
    "config.json",
    "text_head.safetensors",
    "nouns.txt",
    "nouns.safetensors",
)
_PACKAGE = Path(__file__).parent
# Inside the package in a wheel, and beside it in a checkout.
SHIPPED = (
    _PACKAGE / "checkpoints"
    if (_PACKAGE / "checkpoints").is_dir()
    else _PACKAGE.parent / "checkpoints"
)
_ADVICE = "restore the checkpoint from a good copy (for a shipped one, reinstall textsod)"


@dataclass(frozen=True)
class _Manifest:
    """config.json."""

    format: int
    model: ModelConfig
    trained_on_encoders: str
    sha256: dict[str, str]


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """Everything that was trained, without the frozen encoders."""

    config: ModelConfig
    head: TextHead
    nouns: list[str]  # Their embeddings are `head.common_space.nouns`.

    def save(self, folder: Path) -> None:
        """Write the files, with the weights in fp16."""
        contents = {
            WEIGHTS: save({name: _half(t) for name, t in self.head.state_dict().items()}),
            EMBEDDINGS: save({"embeddings": _half(self.head.common_space.nouns)}),
            NOUNS: "".join(f"{noun}\n" for noun in self.nouns).encode(),
        }
        sums = {name: digest(content) for name, content in contents.items()}
        manifest = _Manifest(FORMAT, self.config, self.config.encoder_fingerprint(), sums)
        contents[CONFIG] = f"{json.dumps(asdict(manifest), indent=2)}\n".encode()
        for name, content in contents.items():
            write_atomically(folder / name, content)

    @classmethod
    def load(cls, name: str | os.PathLike[str] = "default") -> "Checkpoint":
        """Open a shipped checkpoint by name, a folder, or a hub repository ("owner/name")."""
        source = _locate(name)
        manifest = _parse_manifest(_read(source, CONFIG), f"{source.repo}/{CONFIG}")
        config = manifest.model
        if manifest.trained_on_encoders != config.encoder_fingerprint():
            raise CheckpointError(
                f"{source.repo} was trained on other encoders than its {CONFIG} names: "
                "undo the change, or train for those with `textsod train`"
            )
        contents = {file: _read(source, file) for file in (WEIGHTS, EMBEDDINGS, NOUNS)}
        contents[NOUNS] = contents[NOUNS].replace(b"\r\n", b"\n")  # As git on Windows leaves it.
        for file, content in contents.items():
            if digest(content) != manifest.sha256.get(file):
                raise CheckpointError(
                    f"{source.repo}/{file} is damaged, or is from another checkpoint: {_ADVICE}"
                )
        try:
            head = TextHead(config, load(contents[EMBEDDINGS])["embeddings"])
            head.load_state_dict(load(contents[WEIGHTS]))
        except RuntimeError as error:
            raise CheckpointError(
                f"{source.repo}/{WEIGHTS} doesn't fit the sizes in {CONFIG}: {_ADVICE}"
            ) from error
        return cls(config, head.eval(), contents[NOUNS].decode().splitlines())


def _half(tensor: Tensor) -> Tensor:
    return (tensor.half() if tensor.is_floating_point() else tensor).contiguous().cpu()


def _locate(name: str | os.PathLike[str]) -> Pretrained:
    """A shipped name wins over a folder of that name, which "./default" or a Path reaches."""
    shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{CONFIG}"))
    if name in shipped:
        return Pretrained(str(SHIPPED / name))
    if Path(name).is_dir():
        return Pretrained(os.fspath(name))
    # A mistyped path under a folder that exists isn't sent to the hub.
    if (
        isinstance(name, str)
        and re.fullmatch(r"[\w-]+/[\w.-]+", name)
        and not Path(name).parent.exists()
    ):
        return Pretrained(name)
    choices = f"one of {', '.join(shipped)}" if shipped else "a shipped one after reinstalling"
    raise CheckpointError(
        f"there is no checkpoint {os.fspath(name)!r}: name a folder written by `textsod train`, "
        f"a hub repository, or {choices}"
    )


def _read(source: Pretrained, file: str) -> bytes:
    try:
        return source.file(file).read_bytes()
    except DownloadError as error:
        if Path(source.repo).is_dir():
            raise CheckpointError(f"{source.repo} has no {file}: {_ADVICE}") from error
        raise CheckpointError(
            f"{source.repo} is no folder here, and its {file} can't be fetched from the hub: "
            "check the name and the connection"
        ) from error


def _parse_manifest(content: bytes, name: str) -> _Manifest:
    try:
        values = json.loads(content)
        version = values["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise CheckpointError(f"{name} is damaged, or isn't textsod's: {_ADVICE}") from error
    if version != FORMAT:
        raise CheckpointError(
            f"{name} has format {version!r}, and this release reads {FORMAT}: upgrade textsod"
        )
    return parse(_Manifest, values, name, CheckpointError)
