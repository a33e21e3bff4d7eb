from priorchain.corpus.excerpts import choose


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
