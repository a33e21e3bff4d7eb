"""A logit bank as a LoRA, or as the fixed biases that OpenAI-compatible servers take."""

import json

import torch
from torch import Tensor

from priorchain.disk.files import SHARED, write_durably
from priorchain.member.kinds import exports
from priorchain.member.kinds.exports import Export, Exported
from priorchain.member.kinds.logits import LogitsExport, evaluation
from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.kinds.logits.hooks import rescales_logits
from priorchain.member.kinds.logits.reader import PassageReader, read, scan
from priorchain.member.kinds.logits.reading import Reading
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

MAX_BIAS = 100.0  # the limit of OpenAI's API
_FITTING_STEPS = 30


def save_peft(schema: Schema, basis: Basis, export: Export) -> None:
    """A LoRA on the output layer: A gives the features, and B is the bank."""
    network = export.load_model().network
    if rescales_logits(network):
        cause = "it rescales its logits after the output layer, where no adapter can reach"
        raise Rejected(Reason.BAD_ARGUMENT, f"{schema.model_id} takes no PEFT export: {cause}")
    head = network.get_output_embeddings()
    (name,) = (name for name, module in network.named_modules() if module is head)
    down, offset = basis.affine()
    up = torch.zeros(head.out_features, schema.elements)
    up[list(schema.candidates)] = export.values.T
    weights = {"lora_A.weight": down, "lora_B.weight": up, "lora_B.bias": up @ offset}
    config = {"target_modules": [name], "r": len(down), "lora_bias": True}
    exports.save_peft(export, config, {f"{name}.{part}": one for part, one in weights.items()})


def save_logit_bias(schema: Schema, basis: Basis, export: Export) -> Exported:
    """Half of the text fits the biases, and the other half shows how much of the gain is kept."""
    options: LogitsExport = export.options
    text, model = options.find(options.text), export.load_model()
    passages = scan(model, text, options.max_tokens, export.progress)
    reading = read(PassageReader(model, schema, basis), passages, export.progress)
    own, test = evaluation.deal(reading, (1, 1))
    biases = logit_bias(schema, export.values, own, options.limit)
    forms = {"bank": export.values, "logit_bias": as_bank(biases, schema)}
    drop = {name: evaluation.compare(test, test.shifted(one)).drop for name, one in forms.items()}
    write_durably(export.out, json.dumps(biases, indent=2).encode(), overwrite=True, mode=SHARED)
    text.tally.warn()
    note = (
        f"It has biases for {len(biases)} tokens. A bias ignores the context. On held-out text it "
        f"drops perplexity by {drop['logit_bias']:.1%}, and the bank by {drop['bank']:.1%}"
    )
    return Exported(note, {"tokens": len(biases), "drop": drop}, text.tally)


def logit_bias(schema: Schema, values: Tensor, text: Reading, limit: int) -> dict[int, float]:
    """The fixed biases, on at most `limit` tokens, that best imitate the bank on a text.

    The best biases give each token the same total probability as the bank does. The bank's mean
    shift would not: it moves a token most where the token was unlikely anyway.
    """
    moved = text.shifted(values)
    wanted, base = moved.log_mass(), text.log_mass()
    divergence = (wanted.exp() * (wanted - base - 1) + base.exp())[:-1] * values.any(dim=0)
    columns = divergence.topk(min(limit, int((divergence > 0).sum()))).indices.sort().values
    log_probs, target = text.narrowed(columns).log_probs, moved.narrowed(columns).log_mass()
    biases = torch.zeros(len(target))
    for _ in range(_FITTING_STEPS):  # iterative scaling
        biases += target - (log_probs + biases).log_softmax(dim=1).logsumexp(dim=0)
    biases = (biases[:-1] - biases[-1]).clamp(-MAX_BIAS, MAX_BIAS)  # all other tokens stay at 0
    pairs = zip(columns.tolist(), biases.tolist(), strict=True)
    return {schema.candidates[column]: round(bias, 3) for column, bias in pairs}


def as_bank(biases: dict[int, float], schema: Schema) -> Tensor:
    """The same biases as a bank[elements, candidates]: the constant element alone."""
    bank = torch.zeros(schema.shape)
    bank[0] = torch.tensor([biases.get(token, 0.0) for token in schema.candidates])
    return bank
