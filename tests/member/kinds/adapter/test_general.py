import pytest

from priorchain.member.kinds.adapter import general
from priorchain.member.models.language_model import LanguageModel

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def model():
    return LanguageModel("HuggingFaceTB/SmolLM2-135M-Instruct")


def test_ordinary_chats_have_the_form_of_the_tasks_questions(model, monkeypatch):
    monkeypatch.setattr(general, "CHATS", 8)
    monkeypatch.setattr(general, "_AT_ONCE", 8)
    chats = general.write(model, ["Our boiler is cold again?!", "  "])

    whole = [model.tokenizer.decode(chat.tokens) for chat in chats]
    asked = [text.split("<|im_start|>user\n")[1].split("<|im_end|>")[0] for text in whole]
    assert sum(message.startswith("Our boiler") for message in asked) == 4
    assert all(message.endswith((".", "?", "!")) for message in asked)
    assert any(message.endswith("?!") for message in asked)
    for chat in chats:
        prompt = model.tokenizer.decode(chat.tokens[: chat.learned.index(True)])
        assert prompt.endswith("<|im_start|>assistant\n")


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("Yes! Bread freezes well. Wrap it first.", "Yes! Bread freezes well. Wrap"),
        ("Bread keeps for three months if it is frozen.<|im_end|>", None),
        ("one two three four five six seven eight nine", "one two three four five six seven eight"),
    ],
)
def test_an_answer_is_kept_up_to_the_choice_of_whether_to_stop(model, said, kept):
    answer = general._past_first_sentence(model, model.tokenize(said))
    assert model.tokenizer.decode(answer) == (kept or said)
