import numpy as np
import pandas as pd
import pytest

from scaling.data.dependence import AmbiguousSplitError
from tests.cli.test_commands import invoke_command
from tests.helpers import make_blobs


def test_relabel_accepts_the_options_that_its_question_names(tmp_path):
    table = make_blobs(1_500, column_count=1).sample(frac=1, random_state=0)
    origin = pd.Timestamp("2024-01-01")
    table["seen"] = origin + pd.to_timedelta((30 * table.pop("x0")).round(), "D")
    table["joined"] = origin - pd.to_timedelta(np.arange(1_500) % 97, "D")
    table.to_csv(tmp_path / "mine.csv", index=False)
    arguments = ["relabel", tmp_path / "mine.csv", "--label", "label", "--strategy", "random"]
    with pytest.raises(AmbiguousSplitError) as caught:
        invoke_command(*arguments, "--out", tmp_path / "ranking.csv")
    assert caught.value.options == ("--time seen", "--keep seen")
    for index, option in enumerate([*caught.value.options, "--split random"]):
        invoke_command(*arguments, *option.split(), "--out", tmp_path / f"{index}.csv")
        assert len(pd.read_csv(tmp_path / f"{index}.csv")) == 150
