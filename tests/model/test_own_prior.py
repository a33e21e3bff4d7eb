import pytest
import torch
from safetensors.torch import save_file

from priorchain.model.own_prior import prior_from
from priorchain_ledger import Reason
from tests.in_process import make_schema, prior, rejected

ROW = torch.tensor([0.002, -0.004, 0, 0.003, 1e-4])


def test_a_tensor_or_a_file_of_one_gives_its_signs_and_mean_size(tmp_path):
    tensor = torch.stack([ROW, ROW])
    save_file({"anything": tensor}, tmp_path / "a.safetensors")
    torch.save({"prior": tensor.double(), "note": torch.ones(1)}, tmp_path / "a.pt")
    for source in (tensor, tmp_path / "a.safetensors", tmp_path / "a.pt"):
        assert prior_from(source, make_schema(), dead_zone=0.001) == prior("+-0+0", 3_000)
    assert prior_from(ROW, make_schema()).signs().tolist() == [[1, -1, 0, 1, 1], [0] * 5]


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [(torch.ones(5, 2), r"\[5, 2\].*takes \[2, 5\]"), (ROW / 0, "NaN"), (ROW * 0, "no value")],
)
def test_what_is_no_prior_is_refused(tensor, cause):
    with rejected(Reason.BAD_ARGUMENT, cause):
        prior_from(tensor, make_schema())


@pytest.mark.parametrize("name", ["a.safetensors", "a.pt"])
@pytest.mark.parametrize("content", [None, b"", b"not a tensor", b"hello", b"a,b"])
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with rejected(Reason.BAD_FILE, name):
        prior_from(tmp_path / name, make_schema())
