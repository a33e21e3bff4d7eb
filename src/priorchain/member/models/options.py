"""The options that choose a model and where it runs. Importing them loads no torch."""

import logging
import re
import threading
from enum import StrEnum
from functools import partial
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import PlainValidator

from priorchain.member.options import Options, option
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)

# Several members may share a process. Neither transformers' lazy imports nor its loading, which
# changes torch's global settings, is safe in two threads at once.
LOADING = threading.RLock()

LANGUAGE_MODEL = "priorchain.member.models.language_model:LanguageModel"
ENCODER = "priorchain.member.models.encoder:Encoder"

ModelId = Annotated[str, PlainValidator(lambda name: str(name))]  # a folder may be a Path
_option = partial(option, panel="Model")


SAVING_MEMORY = (
    "--dtype bfloat16 halves the weights, --dtype nf4 keeps them in 4 bits, and --device auto "
    "spreads them over every GPU"
)


def is_out_of_memory(error: BaseException) -> bool:
    """torch has a class for it on a GPU, and only these words on a CPU."""
    said = re.search("out of memory|can't allocate memory", str(error))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(said))


class Precision(StrEnum):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"
    FLOAT16 = "float16"
    NF4 = "nf4"


class Hardware(Options):
    device: str = _option("Where it runs, such as cuda:1 or mps. With auto, on every GPU.", "cpu")
    dtype: Precision | None = _option(
        "By default the model's own on a GPU, and with AMX if it is large; else float32."
    )
    threads: int | None = _option("CPU threads; by default, one for each core.", ge=1, le=1024)

    def load(
        self, model_id: str, revision: str | None = None, *, as_a: str = LANGUAGE_MODEL
    ) -> Any:
        """`as_a` names the class of `Model`, as MODULE:NAME."""
        log.info("Loading %r", model_id)
        with LOADING:
            import torch

            if self.threads:
                torch.set_num_threads(self.threads)
            return resolve_name(as_a)(model_id, self.device, revision, self.dtype)


class ModelOptions(Hardware):
    model: ModelId | None = _option(
        "A Hugging Face id or a folder; by default the schema's.", typed_as=str
    )

    def load_for(self, schema: Schema, basis: bytes, *, as_a: str, strict: bool) -> Any:
        with LOADING:
            from priorchain.member.models import pinning

            return pinning.load_for(
                schema, basis, self.model, partial(self.load, as_a=as_a), strict=strict
            )


class NewModelOptions(Hardware):
    model: ModelId | None = _option(
        "A Hugging Face model id, or a folder. Only a classifier has a default.", typed_as=str
    )
    revision: str | None = _option(
        "The commit, tag or branch to record; by default main.", metavar="COMMIT"
    )

    def load_to_pin(self, default: str | None = None, *, as_a: str = LANGUAGE_MODEL) -> Any:
        name = self.model or default
        if name is None:
            raise Rejected(Reason.BAD_ARGUMENT, "--model is required")
        model = self.load(name, self.revision, as_a=as_a)
        if model.commit is None:
            advice = "every member will need a copy of it, and must name that with --model"
            log.warning("warning: %s is a folder on this machine: %s", name, advice)
        return model
