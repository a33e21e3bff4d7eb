from itertools import groupby

import pytest

from priorchain.member.batches.examples import examples, prompt_tokens
from priorchain.member.corpus import Chat, Corpus, Pair, Tally, Text
from priorchain.member.corpus.tally import NOTHING_TO_LEARN
from priorchain.member.models import chat_template
from priorchain.member.models.language_model import LanguageModel
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member.checkpoints import CHATML, WORDS, new_tokenizer, save
from tests.member.corpus.files import as_lines, write


def chat_of(*contents, **more):
    roles = ["user", "assistant"] * len(contents)
    messages = tuple({"role": r, "content": c} for r, c in zip(roles, contents, strict=False))
    return Chat(messages, tuple(range(1, len(contents), 2)), **more)


CHAT = chat_of("Why is the boiler cold?", "one", "The pilot?", "two three")
# Like Qwen3's, it writes the last answer in another way than earlier ones.
REWRITING = CHATML.replace(
    "{{ m.content", "{{ 'Hm.' if loop.last and loop.index is even }}{{ m.content"
)
# Like DeepSeek's, its generation prompt is not how an answer starts.
THINKING = CHATML.replace("assistant{{ '\n' }}{% endif", "assistant{{ '\n' }}Hm.{% endif")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return LanguageModel(save(tmp_path_factory.mktemp("model"), adds_bos=True))


@pytest.fixture
def tiny_with(base, monkeypatch):
    def use(template):
        monkeypatch.setattr(base.tokenizer, "chat_template", template)
        return base

    return use


def learned(model, example):
    runs = groupby(zip(example.tokens, example.learned, strict=True), key=lambda pair: pair[1])
    return [model.tokenizer.decode([t for t, _ in run]).strip(" ") for flag, run in runs if flag]


@pytest.mark.parametrize(
    ("prompt", "completion"), [("Why is", " the boiler"), ("Why is\n", "one"), ("Why is ", "one")]
)
def test_a_pair_is_its_prompt_as_served_then_its_completion_and_the_end(base, prompt, completion):
    (example,) = examples(base, Pair(prompt, completion), 64)
    served = base.tokenizer(prompt)["input_ids"]
    assert list(example.tokens[: len(served)]) == served == prompt_tokens(base, prompt)
    assert example.learned == (False,) * len(served) + (True,) * (len(example.tokens) - len(served))
    assert base.tokenizer.decode(example.tokens) == f"<s> {prompt}{completion}</s>"
    assert example.has_answer
    assert list(examples(base, Pair(prompt, completion + "</s>"), 64)) == [example]


@pytest.mark.parametrize(
    ("template", "answers"),
    [
        (None, [["one</s>", "two three</s>"]]),
        (CHATML, [["one<|end|>", "two three<|end|>"]]),
        (REWRITING, [["Hm.one<|end|>"], ["Hm.two three<|end|>"]]),
        (THINKING, [["one<|end|>"], ["two three<|end|>"]]),
        (CHATML.replace("<|end|>", ""), [["one</s>"], ["two three</s>"]]),
    ],
    ids=["none", "chatml", "rewriting", "thinking", "no end of turn"],
)
def test_each_answer_is_learned_after_its_prompt_as_served(tiny_with, template, answers):
    model = tiny_with(template)
    found = list(examples(model, CHAT, 256))
    assert [learned(model, example) for example in found] == answers
    for at, example in zip(CHAT.answers, (found[0], found[-1]), strict=True):
        served = prompt_tokens(model, Chat(CHAT.messages[:at]))
        assert list(example.tokens[: len(served)]) == served
        assert example.learned[len(served) - 1 : len(served) + 1] == (False, True)
        assert served.count(0) == 1


@pytest.mark.model
@pytest.mark.slow
def test_a_real_template_gives_the_tokens_that_transformers_does():
    model = LanguageModel("HuggingFaceTB/SmolLM2-135M-Instruct")
    (example,) = examples(model, CHAT, 256)
    whole = model.tokenizer.apply_chat_template(list(CHAT.messages))["input_ids"]
    assert list(example.tokens) == whole[:-1]  # less the line end after the last turn
    assert learned(model, example) == ["one<|im_end|>", "two three<|im_end|>"]


@pytest.mark.parametrize("start", [[0], []])
def test_plain_text_has_each_token_learned_once(base, start, monkeypatch):
    monkeypatch.setattr(base, "start", start)
    monkeypatch.setattr("priorchain.member.batches.examples._PIECE", 50)
    text = f"{WORDS}\n" * 5
    found = list(examples(base, Text((text,)), 16))
    targets = [t for e in found for t, flag in zip(e.tokens, e.learned, strict=True) if flag]
    assert targets == (start + base.tokenize(text))[1:]
    assert all(len(e.tokens) <= 16 and not (e.has_answer or e.learned[0]) for e in found)
    assert all(list(e.tokens[: len(start)]) == start for e in found)


def test_a_long_record_loses_the_start_of_its_prompt_and_is_counted(tiny_with):
    model, tally, long = tiny_with(CHATML), Tally(), "the boiler " * 5_000 + "cold?"
    (pair,) = examples(model, Pair(long, " two three"), 8, tally)
    assert model.tokenizer.decode(pair.tokens) == "<s> boiler the boiler cold? two three</s>"
    chat = list(examples(model, chat_of(long, "one", "Why", "two", long, "three"), 32, tally))
    assert [a for e in chat for a in learned(model, e)] == [
        f"{answer}<|end|>" for answer in ("one", "two", "three")
    ]
    assert all(len(example.tokens) <= 32 and example.tokens[0] == 0 for example in chat)
    (endless,) = examples(model, Pair("Why is", " " + long), 8, tally)
    assert model.tokenizer.decode(endless.tokens) == "<s> is" + " the boiler" * 3
    assert list(examples(model, chat_of("Why"), 8, tally)) == []
    assert (tally.cut_short, tally.dropped) == (3, {NOTHING_TO_LEARN: 1})


def test_the_work_on_a_chat_grows_with_its_length(tiny_with, monkeypatch):
    model, render, sizes = tiny_with(CHATML), chat_template.render, []

    def counted(tokenizer, chat, **options):
        sizes.append(len(chat.messages))
        return render(tokenizer, chat, **options)

    monkeypatch.setattr(chat_template, "render", counted)
    found = list(examples(model, chat_of(*["Why", "one"] * 200), 64))
    assert sum(len(learned(model, example)) for example in found) == 200
    assert sum(sizes) < 20 * 400


CALL = {"type": "function", "function": {"name": "set", "arguments": {"valve": 1}}}
TOOL = {"type": "function", "function": {"name": "set", "parameters": {}}}
CALLING = {"role": "assistant", "content": "", "tool_calls": [CALL]}


@pytest.mark.parametrize(
    ("messages", "tools", "part"),
    [
        ([{"role": "tool", "content": "one"}], (), "message 5, from 'tool'"),
        ([CALLING], (), "a tool call in message 5"),
        ([], (TOOL,), "the tools"),
    ],
)
def test_a_part_that_the_template_leaves_out_is_an_error(
    tiny_with, tmp_path, messages, tools, part
):
    write(
        tmp_path, {"a.jsonl": as_lines([{"messages": [*CHAT.messages, *messages], "tools": tools}])}
    )
    model, corpus = tiny_with(CHATML), Corpus.find([tmp_path])
    with rejected(Reason.BAD_FILE, f"a.jsonl: line 1 does not fit.*leaves out {part}"):
        model.sample(corpus, 100)
    with rejected(Reason.BAD_FILE, f"leaves out {part}"):
        list(examples(model, *corpus.records(), 100))


def test_tools_reach_a_template_that_escapes_them_and_lost_reasoning_is_counted():
    template = (
        "{{ tools }}{% for m in messages %}{{ (m.content or m.tool_calls) | tojson }}{% endfor %}"
    )
    result = {"role": "tool", "content": 'It is\n"open"', "reasoning_content": "Hm."}
    chat = Chat((*CHAT.messages, CALLING, result), tools=(TOOL,))
    tokenizer, tally = new_tokenizer(template), Tally()
    chat_template.check_complete(tokenizer, chat, tally.dropped)
    assert tally.dropped == {"reasoning that the chat template leaves out": 1}
    assert '"arguments": {"valve": 1}' in chat_template.render(tokenizer, chat)
    with rejected(Reason.BAD_FILE, "does not fit the model's chat template: No tools"):
        chat_template.render(new_tokenizer("{{ raise_exception('No tools') }}"), chat)
