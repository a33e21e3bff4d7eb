import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[2] / "docs/api.md").read_text()


def test_the_example_learns_where_the_mean_fails():
    (example,) = re.findall(r'```python title="example"\n(.*?)```', MANUAL, re.DOTALL)
    names = {}
    exec(example, names)
    assert names["train"]("mean") < 0.6
    assert [names["train"](rule) for rule in ("median", "trimmed_mean", "multi_krum")] == [1.0] * 3
