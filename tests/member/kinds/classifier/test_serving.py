import csv
import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import safetensors.numpy
from scipy.special import softmax
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

import priorchain
from priorchain import Client
from priorchain.chain.light import Unverified
from priorchain.member.kinds.exports import files_in, hash_of
from priorchain.member.models.encoder import Encoder
from priorchain.simulation.records import as_row
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.live import enrolled

TEXTS = ["My parcel is late", "Wie ändere ich mein Passwort? 🙂", "the printer " * 400, "x"]


@pytest.fixture(scope="module")
def prompted(encoder, tmp_path_factory):
    """The real encoder with one layer, a prompt that is not pooled, and no length of 1."""
    network, folder = SentenceTransformer(encoder.id), tmp_path_factory.mktemp("encoder")
    inner = network.transformers_model
    inner.encoder.layer, inner.config.num_hidden_layers = inner.encoder.layer[:1], 1
    del network[2]
    network.prompts["Classification"], network[1].include_prompt = "Route this: ", False
    network.save(str(folder), create_model_card=False)
    return folder


@pytest.fixture(scope="module")
def served(devnet, task, prompted, tmp_path_factory):
    with Client(devnet.endpoints()) as client:
        key, home = enrolled(client, devnet), tmp_path_factory.mktemp("member")
        name = f"desks-{key.address[-8:]}"
        priorchain.create_schema(
            client, key, name, kind="classifier", labels=task.labels, model=prompted
        )
        records = [as_row(one) for own in task.members[:3] for one in own]
        priorchain.Member(client, key, name, records, home=home).run(rounds=1)
        return priorchain.load(client, name, home=devnet.folder.parent)


def assert_same(scores, folder, served):
    labels, expected = (folder / "labels.txt").read_text().splitlines(), served.classify(TEXTS)
    assert [labels[at] for at in scores.argmax(axis=1)] == expected
    sureness = softmax(scores, axis=1).max(axis=1)
    assert sureness == pytest.approx([one.confidence for one in expected], abs=1e-3)


def refuses_once_changed(folder, change, devnet):
    """Even with the hashes forged to match."""
    home = devnet.folder.parent
    assert priorchain.verify(folder, home=home).round == 1
    change()
    origin = json.loads((folder / "priorchain.json").read_text())
    origin["files"] = {name: hash_of(files_in(folder)[name]) for name in origin["files"]}
    (folder / "priorchain.json").write_text(json.dumps(origin))
    with pytest.raises(Unverified, match="the tensor"):
        priorchain.verify(folder, home=home)


def test_sentence_transformers_gives_what_classify_does(served, devnet, tmp_path):
    folder = tmp_path / "st"
    for force in (False, True):
        served.export(folder, format="sentence-transformers", force=force)
    assert_same(SentenceTransformer(str(folder)).encode(TEXTS), folder, served)

    def change():
        *_, file = sorted(folder.glob("*_Dense/model.safetensors"))
        tensors = safetensors.numpy.load_file(file)
        tensors["linear.bias"] = tensors["linear.bias"] + np.eye(8, dtype=np.float32)[0]
        safetensors.numpy.save_file(tensors, file)

    refuses_once_changed(folder, change, devnet)


def test_onnx_gives_what_classify_does(served, devnet, tmp_path):
    served.export(folder := tmp_path / "onnx", format="onnx")
    encoded = Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(TEXTS)
    inputs = {
        "input_ids": np.array([one.ids for one in encoded]),
        "attention_mask": np.array([one.attention_mask for one in encoded]),
    }
    (scores,) = onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)
    assert_same(scores, folder, served)
    assert b"site-packages" not in (folder / "model.onnx").read_bytes()

    def change():
        model = onnx.load(folder / "model.onnx")
        bias = next(one for one in model.graph.initializer if one.dims == [8])
        bias.CopyFrom(onnx.numpy_helper.from_array(np.ones(8, np.float32), bias.name))
        onnx.save(model, folder / "model.onnx")

    refuses_once_changed(folder, change, devnet)


def test_labels_keep_the_records_order_and_a_blank_keeps_its_place(served, tmp_path):
    texts = ["My parcel is late", "", "The printer is out of ink"]
    expected = served.classify(texts)
    assert expected[0] != expected[2]
    assert expected[1] is None
    table = pd.DataFrame({"id": range(3), "text": texts})
    table.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "a.txt").write_text("\n".join(texts))
    for records in (table, table["text"], tmp_path / "a.csv"):
        assert served.classify(records) == expected
    assert served.classify(tmp_path / "a.txt") == expected[::2]
    with rejected(Reason.BAD_ARGUMENT, "give a list of texts"):
        served.classify("My parcel is late")
    with rejected(Reason.BAD_ARGUMENT, "is a classifier"):
        served.generate("My parcel")


def test_a_text_that_a_spreadsheet_would_run_stays_text(served, tmp_path):
    texts = ['=HYPERLINK("http://x")', "-2+3", "@SUM(1)", 'Fine, "really"\nfine']
    assert served.classify_to(tmp_path / "out.csv", texts) == 4
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        written = [row["text"] for row in csv.DictReader(file)]
    assert written == [*(f"'{text}" for text in texts[:3]), texts[3]]
    with rejected(Reason.ALREADY_EXISTS, "--force"):
        served.classify_to(tmp_path / "out.csv", texts)


def test_eval_counts_precision_recall_and_confusions(served):
    # Twice the same, since noise could give two like texts different labels.
    texts = ["My parcel is late", "My parcel is late", "The printer is out of ink"]
    parcels, _, printers = served.classify(texts)
    labels = [parcels, printers, printers]
    found = served.evaluate(
        [{"text": t, "label": one.label} for t, one in zip(texts, labels, strict=True)]
    )
    assert found.bank == pytest.approx(2 / 3)
    scores = {one.label: (one.precision, one.recall) for one in found.labels}
    assert scores == {parcels: (0.5, 1), printers: (1, 0.5)}
    assert [(one.label, one.taken_for) for one in found.confusions] == [(printers, parcels)]


def test_an_estimate_shows_that_more_noise_costs_more(task, prompted):
    records = [as_row(one) for own in task.members[:3] for one in own]
    mild, harsh = (priorchain.estimate(records, model=prompted, epsilon=e).cost for e in (8, 0.2))
    assert mild.base < harsh.private + 0.2 < mild.private <= mild.no_privacy + 0.02


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("1_Pooling/config.json", '"mean"', '"cls"'),
        ("config_sentence_transformers.json", "Route", "Send"),
    ],
)
def test_a_copy_with_another_pooling_or_prompt_is_not_the_schemas(
    prompted, tmp_path, file, old, new
):
    copy = shutil.copytree(prompted, tmp_path / "copy")
    assert Encoder(str(copy)).settings == Encoder(str(prompted)).settings
    (copy / file).write_text((copy / file).read_text().replace(old, new))
    assert Encoder(str(copy)).settings != Encoder(str(prompted)).settings


def test_an_encoder_with_missing_weights_or_no_modules_is_refused(prompted, tmp_path):
    copy = shutil.copytree(prompted, tmp_path / "copy")
    tensors = safetensors.numpy.load_file(copy / "model.safetensors")
    del tensors["encoder.layer.0.output.dense.weight"]
    safetensors.numpy.save_file(tensors, copy / "model.safetensors", {"format": "pt"})
    with rejected(Reason.BAD_FILE, "weights are missing"):
        Encoder(str(copy))
    (copy / "modules.json").unlink()
    with rejected(Reason.BAD_FILE, "not a sentence-transformers encoder"):
        Encoder(str(copy))
