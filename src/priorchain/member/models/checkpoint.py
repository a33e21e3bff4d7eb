"""Loading a model's files, and refusing any that would run as something other than was saved."""

import copy
import json
import logging
import pickle
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

import safetensors
import torch
import transformers
from transformers.integrations import hub_kernels
from transformers.utils.hub import cached_file

from priorchain.member.corpus.text_files import check_not_lfs_pointer
from priorchain.member.models.options import is_out_of_memory
from priorchain.member.models.placement import Placement
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

MODULES = "modules.json"  # which marks a model of sentence-transformers
NO_FETCHED_CODE: dict[str, Any] = {
    "weights_only": True,
    "use_kernels": False,
    "attn_implementation": None,  # or its config could name a kernel on the Hub
}


@dataclass(frozen=True)
class Checkpoint:
    """A schema names the model, and its author is a stranger: none of the model's code is run."""

    id: str
    folder: Path
    commit: str | None  # none for a folder of the user's own

    @classmethod
    def find(cls, model_id: str, revision: str | None = None, file: str = "config.json") -> Self:
        """The hub is asked once, for one `file`, so that every file comes from the same commit."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        # Some architectures would fetch code from the Hub, whatever `network` asks for.
        hub_kernels.get_kernel_hub = _refuse_kernel  # type: ignore[attr-defined]
        if Path(model_id).is_dir():
            if revision is not None:
                cause = f"{model_id} is a folder, which has no revisions"
                raise Rejected(Reason.BAD_ARGUMENT, cause)
            return cls(model_id, Path(model_id), None)
        if looks_like_folder(model_id):
            raise _refused(model_id, "there is no such folder", Reason.NOT_FOUND)
        try:
            folder = Path(str(cached_file(model_id, file, revision=revision))).parent
        except (OSError, ValueError) as error:
            raise _refused(model_id, _first_line(error), Reason.NOT_FOUND) from error
        return cls(model_id, folder, folder.name)

    def tokenizer(self) -> Any:
        try:
            with self.naming_the_cause():
                tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                    self.id, revision=self.commit, trust_remote_code=False
                )
        except Rejected:
            self._require_tokenizer("*.model", "vocab.*", "tekken.json")
            raise
        # With no files, transformers may make one that knows only its special tokens.
        if tokenizer.vocab_files_names:
            self._require_tokenizer(*tokenizer.vocab_files_names.values())
        return tokenizer

    def network(self, placement: Placement) -> Any:
        source: dict[str, Any] = {"revision": self.commit, "trust_remote_code": False}
        with self.naming_the_cause():
            config = transformers.AutoConfig.from_pretrained(self.id, **source)
        if (
            config.is_encoder_decoder
            or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        ):
            cause = f"{config.model_type} is not a causal language model"
            if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
                cause = (
                    f"transformers loads {config.model_type} only with its image tower: save its "
                    "language model by itself, or use a copy that has only that"
                )
            raise _refused(self.id, cause)
        with self.naming_the_cause():
            placement.announce(copy.deepcopy(config))
        with self.naming_the_cause(), placement.reading():
            loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
                self.id,
                **source,
                **placement.arguments(config),
                **NO_FETCHED_CODE,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # so that we can name them
            )
        network, loading = loaded
        self.check_all_loaded(network, loading)
        network.config.return_dict = True
        placement.prepare(network.eval().requires_grad_(False))
        return network

    def file(self, name: str) -> Path | None:
        with suppress(OSError):
            return Path(str(cached_file(self.id, name, revision=self.commit)))
        return None

    def _require_tokenizer(self, *other_files: str) -> None:
        if not any(any(self.folder.glob(name)) for name in ("tokenizer.json", *other_files)):
            raise _refused(self.id, "it has no tokenizer: tokenizer.json is missing")

    def check_all_loaded(self, network: Any, loading: dict[str, Any]) -> None:
        """transformers fills in what is missing at random, and only logs it."""
        missing, unused = sorted(loading["missing_keys"]), sorted(loading["unexpected_keys"])
        if misfits := sorted(name for name, *_ in loading["mismatched_keys"]):
            raise _refused(self.id, f"weights do not have the config's shapes: {_some(misfits)}")
        if missing:
            cause = f"weights are missing, and would be random: {_some(missing)}"
            raise _refused(self.id, cause + (f"; it has {_some(unused)} instead" if unused else ""))
        # A checkpoint may also hold a vision tower or a value head, but not more of our own layers.
        own = {_layer_name(name, network) for name, _ in network.named_parameters()}
        if surplus := [name for name in unused if _is_part_of(_layer_name(name, network), own)]:
            raise _refused(self.id, f"its config leaves weights out: {_some(surplus)}")
        if others := [name for name in unused if name.endswith(".weight")]:
            log.warning("warning: %s has weights that are not used: %s", self.id, _some(others))

    @contextmanager
    def naming_the_cause(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a damaged file can raise nearly anything, and is never named
            if isinstance(error, Rejected) or is_out_of_memory(error):
                raise
            for path in sorted(self.folder.iterdir()):
                _check_whole(self.id, path)
            if isinstance(error, pickle.UnpicklingError):
                cause = "its pickle is damaged, or holds more than tensors"
                raise _refused(self.id, cause) from error
            raise _refused(self.id, _first_line(error), Reason.NOT_FOUND) from error


def is_an_encoder(model_id: str) -> bool:
    try:
        return (Checkpoint.find(model_id, file=MODULES).folder / MODULES).exists()
    except Rejected:
        return False


def looks_like_folder(model_id: str) -> bool:
    return model_id.startswith((".", "/", "~")) or "\\" in model_id or model_id.count("/") > 1


@torch.no_grad()
def check_causal(model_id: str, network: Any) -> None:
    """A masked model loads as a causal one, and then predicts the next token by looking at it."""
    texts = torch.tensor([[[5, 6, 7, 8]], [[5, 6, 7, 9]]], device=network.device)
    first, second = (network(input_ids=t, use_cache=False).logits for t in texts)
    change = (first[0].float() - second[0].float()).abs()
    if not change.isfinite().all():
        raise _refused(model_id, "its predictions are not finite")
    # A mixture of experts rounds differently when a later token goes to another expert.
    rounding = 1e-4 if network.dtype == torch.float32 else 0.1
    if change[:-1].max() > rounding * change[-1].max():
        cause = "it is not a causal language model: like a masked one, it sees later tokens"
        raise _refused(model_id, cause)


def _refuse_kernel(name: str, **options: Any) -> NoReturn:
    """On this error, transformers falls back on its own code where it has any."""
    raise FileNotFoundError(f"Priorchain runs no code from the Hub, such as the kernel {name}")


def _check_whole(model_id: str, path: Path) -> None:
    if path.suffix not in (".safetensors", ".bin", ".json", ".model", ".txt") or path.is_dir():
        return
    check_not_lfs_pointer(path)
    try:
        if path.suffix == ".safetensors":
            safetensors.safe_open(path, "pt")
        elif path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.name.startswith("pytorch_model"):
            zipfile.ZipFile(path).close()
    except (safetensors.SafetensorError, zipfile.BadZipFile, ValueError, RecursionError) as error:
        raise _refused(model_id, f"{path} is cut short or damaged ({error})") from error


def _layer_name(name: str, network: Any) -> str:
    """The same for a weight of any layer."""
    return re.sub(r"\.\d+\.", ".#.", name.removeprefix(f"{network.base_model_prefix}."))


def _is_part_of(name: str, own: set[str]) -> bool:
    return name in own or (name.endswith(".bias") and name.removesuffix("bias") + "weight" in own)


def _some(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if names[1:] else "")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _refused(model_id: str, cause: str, reason: Reason = Reason.BAD_FILE) -> Rejected:
    return Rejected(reason, f"cannot load model {model_id}: {cause}")
