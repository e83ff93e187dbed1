import pytest
from hypothesis import given
from hypothesis import strategies as st

from scaling.core.types import ClassCounts
from scaling.study.grid import (
    choose_cells,
    choose_extension_cells,
    compute_largest_cell,
    compute_nominal_shares,
)
from tests.helpers import MeanDifference, design_study, make_blobs, train_study

CAPACITIES = st.builds(ClassCounts, st.integers(1, 10**6), st.integers(1, 10**6))


@given(CAPACITIES, st.none() | st.just((0.1, 0.5)))
def test_automatic_grid_fits_within_capacity(capacity, shares):
    cells = choose_cells(compute_largest_cell(capacity, is_light=True), shares)
    assert 1 <= len(cells) <= 14
    assert all(
        cell.fits_within(capacity) and min(cell) >= 1 and cell.total < 256_002 for cell in cells
    )


def test_automatic_grid_halves_the_largest_cell_and_undersamples_each_class():
    cells = choose_cells(ClassCounts(1_600, 64_000), None)
    assert {(1_600 >> step, 64_000 >> step) for step in range(6)} <= set(cells)
    assert {(400, 64_000), (1_600, 16_000), (1_600, 4_000), (1_600, 1_000)} <= set(cells)


def test_eight_times_the_data_is_ten_times_the_largest_cell():
    largest = max(
        cell.total for _, cell, _ in design_study(make_blobs(3_000, positive_share=0.1)).runs
    )
    assert 8 * 3_000 / largest == 10


def test_small_extension_adds_one_cell_and_large_extension_adds_sizes_and_ratios():
    before = ClassCounts(100, 400)
    assert choose_extension_cells(before, ClassCounts(110, 440)) == [(110, 440)]
    assert set(choose_extension_cells(before, ClassCounts(800, 3_200))) >= {
        (200, 800),
        (400, 1_600),
        (800, 800),
    }
    assert before not in choose_extension_cells(before, ClassCounts(800, 3_200))


def test_capped_grid_records_the_cost_of_a_cell_at_capacity(tmp_path, monkeypatch):
    monkeypatch.setattr("scaling.study.grid.MAX_SIZE_LIGHT_MODEL", 200)
    study = train_study(make_blobs(1_000), tmp_path, model=MeanDifference(), grid={"seeds": 1})
    assert study.manifest.data_summary.capacity == (400, 400)
    cost = 800 / (study.features["n_pos"] + study.features["n_neg"]).sum()
    assert study.manifest.data_summary.capacity_cost_ratio == pytest.approx(cost)


def test_nominal_shares_absorb_rounding_and_keep_close_ratios_distinct():
    cells = [
        ClassCounts.from_positive_share(size, share)
        for size in (35, 1_000)
        for share in (0.1, 0.4, 0.5)
    ]
    shares = compute_nominal_shares(
        [cell.positive_share for cell in cells], [cell.total for cell in cells]
    )
    assert shares == [0.1, 0.4, 0.5] * 2
