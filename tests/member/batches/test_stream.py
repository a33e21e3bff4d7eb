import tracemalloc
from itertools import chain

from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.corpus import Pair, Text
from priorchain.member.models.language_model import LanguageModel
from tests.member import checkpoints


def numbered(numbers, length=4):
    marks = (False,) + (True,) * (length - 1)
    return (Example((number,) * length, marks, number % 2 == 0) for number in numbers)


def test_a_stream_gives_each_example_once_a_pass_in_an_order_that_files_do_not_change():
    text, again = (
        stream.Stream(numbered(range(50))),
        stream.Stream(numbered([*range(49, -1, -1), 7])),
    )
    cursor, taken = b"", []
    for _ in range(10):
        some, cursor = text.take(cursor, 40)
        taken += some
    assert taken[:50] == taken[50:] == again.take(b"", 10**6)[0] != list(numbered(range(50)))
    assert set(taken) == set(numbered(range(50)))
    assert (text.id, text.tokens) == (again.id, 200)


def test_a_stream_keeps_to_a_limit():
    text = stream.Stream(numbered(range(50)), max_tokens=42)
    first, cursor = text.take(b"", 1_000)
    assert (text.tokens, len(first)) == (40, 10)
    assert text.take(cursor, 1_000)[0] == first


def test_a_stream_does_not_hold_its_text_in_memory():
    tracemalloc.start()
    text = stream.Stream(numbered(range(2_000), length=500))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < text.tokens // 4


def test_a_sample_is_the_same_in_any_order_and_keeps_a_documents_parts_together(tmp_path):
    model = LanguageModel(checkpoints.save(tmp_path))
    pairs = [Pair(f"Why {number}?", " light") for number in range(500)]
    forwards, backwards = (stream.sample(model, order, 100) for order in (pairs, pairs[::-1]))
    assert forwards == backwards
    assert 100 <= stream.size(chain(*forwards)) < 120
    (document,) = stream.sample(model, [Text([f"boiler {n} " for n in range(900)])], 1_500)
    assert len(document) > 1


def test_the_context_is_2048_tokens_where_the_model_has_them(tmp_path):
    for positions, longest in [(8_192, 2_048), (512, 512)]:
        folder = checkpoints.save(tmp_path, config={"max_position_embeddings": positions})
        found = stream.examples_of(LanguageModel(folder), [Text(["one " * 3_000])])
        assert len(next(found).tokens) == longest
