"""The manual's way to Ollama, on a real one."""

import json
import os
import shutil
import subprocess
from pydoc_data.topics import topics
from urllib import request

import pytest
import torch

from priorchain.member.batches import stream
from priorchain.member.corpus import Pair, Text
from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.design import design_schema
from priorchain.member.kinds.adapter.hooks import LoraHooks
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.models.sampling import continuation
from priorchain.member.serving.portable import PortableBank
from priorchain.node.devnet.ports import free_endpoint
from priorchain.priors import MICRO, Bank
from tests.live import eventually, manual, need
from tests.member.checkpoints import export

pytestmark = [pytest.mark.model, pytest.mark.slow]
PROMPT, ANSWER, TOKENS = "My router keeps dropping out. Desk:", " Amber desk", 3


def test_ollama_writes_what_the_adapter_has_learned(tmp_path, stack):
    need(shutil.which("ollama"), "Ollama")
    model = LanguageModel("HuggingFaceTB/SmolLM2-135M-Instruct")
    sample = list(stream.examples_of(model, [Text([topics["execmodel"][:2_800]])]))
    schema, basis = design_schema(model, "served", sample, rank=2)
    values = torch.zeros(schema.shape)
    with AdaptedModel(model, basis) as adapted:
        packs = list(adapted.pack(stream.examples_of(model, [Pair(PROMPT, ANSWER)])))
        for step in range(10, 0, -1):  # a constant step would overshoot to the end
            values -= 0.004 * step * adapted.gradient(packs, values)[1].sign()
    bank = PortableBank(schema, basis.encode(), Bank((values * MICRO).long().numpy()), 1)
    assert ANSWER not in model.tokenizer.decode(continuation(model, model.tokenize(PROMPT), TOKENS))
    with LoraHooks(model.network, basis, values, will_change=False):
        learned = model.tokenizer.decode(continuation(model, model.tokenize(PROMPT), TOKENS))
    assert learned == ANSWER
    export(bank, tmp_path / "tickets-model", "merged", model)

    endpoint = free_endpoint()
    own = {"HOME": str(tmp_path), "OLLAMA_HOST": endpoint, "OLLAMA_NO_CLOUD": "1"}
    here = {"env": {"PATH": os.environ["PATH"], **own}, "cwd": tmp_path}
    server = stack.enter_context(subprocess.Popen(["ollama", "serve"], **here))
    stack.callback(server.terminate)
    eventually(lambda: not subprocess.run(["ollama", "list"], **here).returncode)
    subprocess.run(["bash", "-ec", manual("serving.md")["Ollama"]], check=True, **here)

    options = {"temperature": 0, "num_predict": TOKENS, "repeat_penalty": 1, "num_thread": 1}
    asked = {"model": "tickets", "prompt": PROMPT, "raw": True, "stream": False, "options": options}
    opener = request.build_opener(request.ProxyHandler({}))
    with opener.open(f"http://{endpoint}/api/generate", json.dumps(asked).encode(), 120) as answer:
        assert json.load(answer)["response"] == ANSWER
