import struct

import numpy as np
import pytest

from priorchain.priors import Bank
from priorchain.priors.bank import encode_empty
from priorchain_ledger.hashing import sha256


@pytest.mark.parametrize("density", [0, 0.3, 0.99, 1])
def test_a_bank_of_any_density_and_layout_has_the_documented_encoding(density):
    random = np.random.default_rng(0)
    values = (random.integers(1, 2**62, (67, 13)) * (random.random((67, 13)) < density)).T
    flat = values.ravel().tolist()
    bitmap = sum(1 << place for place, value in enumerate(flat) if value).to_bytes(109, "little")
    numbers = b"".join(struct.pack("<q", value) for value in flat if value)
    data = b"BNK\x01" + struct.pack("<II", 13, 67) + bitmap + numbers
    assert (Bank(values).encode(), Bank(values).id) == (data, sha256(data))
    assert Bank.decode(data) == Bank(values)
    assert Bank.decode(data).values.flags.writeable
    assert (data == encode_empty(13, 67)) == (density == 0)
