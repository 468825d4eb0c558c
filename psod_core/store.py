"""Checkpoints on disk. Each separately trained part is a JSON manifest and the files it lists."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors.torch import save
from torch import Tensor

from psod_core.errors import CheckpointError, DownloadError
from psod_core.files import write_atomically
from psod_core.hub import Pretrained
from psod_core.records import digest, parse

FORMAT = 1
Name = str | os.PathLike[str]
_ROOT = Path(__file__).parent.parent
_INSTALLED = _ROOT / "textsod" / "checkpoints"
SHIPPED = _INSTALLED if _INSTALLED.is_dir() else _ROOT / "checkpoints"
_ADVICE = "restore the checkpoint from a good copy (for a shipped one, reinstall textsod)"


class Config(Protocol):
    """A dataclass that describes a part."""

    def encoder_fingerprint(self) -> str:
        """Identifies the frozen features that the part was trained on."""


@dataclass(frozen=True)
class _Manifest:
    format: int
    model: dict[str, Any]
    trained_on_encoders: str
    sha256: dict[str, str]


def halves(tensors: Mapping[str, Tensor]) -> bytes:
    """A safetensors file in fp16."""
    small = {name: t.half() if t.is_floating_point() else t for name, t in tensors.items()}
    return save({name: tensor.contiguous().cpu() for name, tensor in small.items()})


def save_part(folder: Path, manifest: str, config: Any, contents: Mapping[str, bytes]) -> None:
    """Write a part's files, and its manifest last."""
    sums = {name: digest(content) for name, content in contents.items()}
    record = _Manifest(FORMAT, asdict(config), config.encoder_fingerprint(), sums)
    for name, content in contents.items():
        write_atomically(folder / name, content)
    write_atomically(folder / manifest, f"{json.dumps(asdict(record), indent=2)}\n".encode())


def load_part[C: Config](
    name: Name, manifest: str, kind: type[C], files: Sequence[str]
) -> tuple[C, dict[str, bytes]]:
    """A part's config and verified files, from a shipped name, a folder or a hub repository."""
    source = _locate(name)
    record = _parse_manifest(_read(source, manifest), where := f"{source.repo}/{manifest}")
    config = parse(kind, record.model, where, CheckpointError)
    if record.trained_on_encoders != config.encoder_fingerprint():
        raise CheckpointError(
            f"{source.repo} was trained on other encoders than its {manifest} names: "
            "undo the change, or train for those with `textsod train`"
        )
    contents = {file: _read(source, file) for file in files}
    for file in files:
        if file.endswith(".txt"):  # As git on Windows leaves it.
            contents[file] = contents[file].replace(b"\r\n", b"\n")
        if digest(contents[file]) != record.sha256.get(file):
            raise CheckpointError(
                f"{source.repo}/{file} is damaged, or is from another checkpoint: {_ADVICE}"
            )
    return config, contents


@contextmanager
def fitting(name: Name, weights: str) -> Iterator[None]:
    """Explains a failure to build a network from its config and weights.

    Building draws random weights, which mustn't move the caller's random numbers on.
    """
    try:
        with torch.random.fork_rng([]):
            yield
    except RuntimeError as error:
        raise CheckpointError(
            f"{os.fspath(name)}/{weights} doesn't fit the sizes in its config: {_ADVICE}"
        ) from error


def _locate(name: Name) -> Pretrained:
    """A shipped name wins over a folder of that name, which "./default" or a Path reaches."""
    shipped = sorted({path.parent.name for path in SHIPPED.glob("*/*.json")})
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
