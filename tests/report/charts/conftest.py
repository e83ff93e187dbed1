import pandas as pd
import pytest

from tests.helpers import collect_study, make_gaussian_scores, make_grid_cells


@pytest.fixture(scope="session")
def two_arm_study(tmp_path_factory):
    """Five sizes of one class ratio, for each of two arms."""
    cells = make_grid_cells([100, 200, 400, 800, 1_600], [0.5])
    scores = pd.concat(
        make_gaussian_scores(cells, arm=arm, separation_offset=offset)
        for arm, offset in {"baseline": -0.5, "wide": 0.6}.items()
    )
    return collect_study(scores, tmp_path_factory.mktemp("two-arms"))
