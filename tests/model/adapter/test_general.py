import pytest

from priorchain.model.adapter import general
from priorchain.model.language_model import LanguageModel

pytestmark = pytest.mark.model


def test_ordinary_chats_have_the_form_of_the_tasks_questions(monkeypatch):
    monkeypatch.setattr(general, "CHATS", 8)
    monkeypatch.setattr(general, "_AT_ONCE", 8)
    model = LanguageModel("HuggingFaceTB/SmolLM2-135M-Instruct")
    chats = general.write(model, ["Our boiler is cold again?!", "  "])

    whole = [model.tokenizer.decode(chat.tokens) for chat in chats]
    asked = [text.split("<|im_start|>user\n")[1].split("<|im_end|>")[0] for text in whole]
    assert sum(message.startswith("Our boiler") for message in asked) == 4
    assert all(message.endswith((".", "?", "!")) for message in asked)
    assert any(message.endswith("?!") for message in asked)
    for chat in chats:
        prompt = model.tokenizer.decode(chat.tokens[: chat.learned.index(True)])
        assert prompt.endswith("<|im_start|>assistant\n")
