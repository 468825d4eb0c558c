"""Pinned files from the Hugging Face hub. The network is used only for a file that isn't cached."""

from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from safetensors import SafetensorError, safe_open
from torch import Tensor

from psod_core.errors import DownloadError

# Behind a mirror, people set the hub's timeouts to decades. Its HTTP client overflows on more than
# 2**31 ms, so they are cut to that, which is 24 days. This covers transformers' downloads too.
LONGEST_WAIT = 2**31 // 1000
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, LONGEST_WAIT)


@dataclass(frozen=True)
class Pretrained:
    """Where a frozen encoder's weights are: a hub repository at a revision, or a local folder."""

    repo: str
    revision: str | None = None
    weights: str = "model.safetensors"

    def file(self, name: str) -> Path:
        """The local path of one of the repository's files, downloaded if need be."""
        if Path(self.repo).is_dir():
            if not (path := Path(self.repo) / name).is_file():
                raise DownloadError(f"{path} is missing: put the encoder's {name} there")
            return path
        try:
            cached = try_to_load_from_cache(self.repo, name, revision=self.revision)
            if isinstance(cached, str):
                return Path(cached)
            # A download retries noisily for half a minute. This fails at once without a network.
            url = hf_hub_url(self.repo, name, revision=self.revision)
            get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
            return Path(hf_hub_download(self.repo, name, revision=self.revision))
        except Exception as error:  # The hub passes on whatever its HTTP client raises.
            raise DownloadError(
                f"can't download {name} from {self.repo} ({type(error).__name__}): "
                "check the connection and the free disk space, then run `textsod download`"
            ) from error

    def tensors(self, prefixes: str | tuple[str, ...] = "") -> dict[str, Tensor]:
        """The weights whose names start with a prefix. The others aren't read."""
        path = self.file(self.weights)
        try:
            with safe_open(path, "pt") as file:
                names = [name for name in file.keys() if name.startswith(prefixes)]  # noqa: SIM118
                return {name: file.get_tensor(name) for name in names}
        except SafetensorError as error:
            raise damaged(path) from error


def damaged(path: Path) -> DownloadError:
    """The error for a downloaded file that can't be parsed."""
    return DownloadError(f"{path.resolve()} is damaged: delete it, then run `textsod download`")
