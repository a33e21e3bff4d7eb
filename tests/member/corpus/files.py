import json

from priorchain.member.corpus import Corpus
from priorchain.member.corpus.records import plain_text


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def as_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def texts(corpus):
    return ["".join(plain_text(record)) for record in corpus.records()]


def read(*paths, **options):
    return texts(Corpus.find(paths, **options))
