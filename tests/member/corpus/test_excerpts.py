import tracemalloc

from priorchain.member.corpus.excerpts import choose


def test_excerpts_cover_a_document_wherever_its_chunks_end():
    text = "".join(f"{n} " + "\n" * (n % 400 == 0) for n in range(3_000)) + "x" * 1_500
    whole = choose([[text]], 100)
    assert whole == choose([[text[at : at + 97] for at in range(0, len(text), 97)]], 100)
    assert sorted("".join(one.text for one in whole).replace(" ", "").replace("\n", "")) == sorted(
        "".join(text.split())
    )


def test_documents_take_turns_and_a_copy_counts_once():
    long = "".join(f"line {n}\n" for n in range(5_000))
    chosen = choose([[long], ["short"], [long], ["short"]], 4)
    assert sorted(one.document for one in chosen[:2]) == [0, 1]
    assert [one.document for one in chosen[2:]] == [0, 0]


def test_choosing_takes_no_more_memory_from_more_text():
    def peak(count):
        tracemalloc.start()
        choose(([f"{n:5} " * 200] for n in range(count)), 100)
        choose([(f"{n:5} " * 200 for n in range(count))], 100)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(3_000) < 1.5 * peak(300)
