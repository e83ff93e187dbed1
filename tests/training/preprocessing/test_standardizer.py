import numpy as np
import pandas as pd
import pytest

from scaling.data.column_types import ColumnType
from scaling.training.preprocessing.features import encode_features
from scaling.training.preprocessing.standardizer import (
    MAX_CATEGORY_COUNT,
    Standardizer,
    compute_quantiles,
)


def standardize_column(column, column_type, training_rows):
    dense = encode_features(pd.DataFrame({"x": column}), {"x": column_type}).dense
    standardizer = Standardizer(dense)
    input_map = standardizer.fit(np.array(training_rows), None)
    result = input_map.compute_inputs(standardizer.columns)
    assert result.shape == (len(column), input_map.width)
    return result


@pytest.mark.parametrize("origin", [0, 1.7e12])
def test_statistics_use_only_training_rows(origin):
    column = origin + np.array([1.0, 3.0, 1.0, 3.0, 7.0])
    np.testing.assert_allclose(
        standardize_column(column, ColumnType.NUMERIC, range(4))[:, 0], [-1, 1, -1, 1, 5]
    )


@pytest.mark.parametrize(("training_rows", "expected"), [(5, [[1, 0], [0, 1]]), (4, [[1], [0]])])
def test_missing_number_is_imputed_and_flagged(training_rows, expected):
    result = standardize_column(
        [1.0, 3.0, 1.0, 3.0, np.nan], ColumnType.NUMERIC, range(training_rows)
    )
    np.testing.assert_allclose(result[-2:], expected)


@pytest.mark.parametrize("value", [0.1, np.nan])
def test_constant_column_maps_to_zero(value):
    assert not standardize_column([value] * 3 + [5.0], ColumnType.NUMERIC, range(3))[:, 0].any()


def test_outlier_does_not_dominate_the_scale():
    column = np.r_[np.random.default_rng(0).normal(size=5_000), 1e12, np.inf, -1e300]
    result = standardize_column(column, ColumnType.NUMERIC, range(len(column)))
    assert 0.9 < result[:-3, 0].std() < 1.1
    assert np.isfinite(result).all()


def test_unseen_category_is_all_zeros():
    result = standardize_column(
        ["north", "east", "NORTH", None, "west"], ColumnType.CATEGORICAL, range(4)
    )
    np.testing.assert_array_equal(result, np.r_[np.eye(3)[[0, 1, 0, 2]], np.zeros((1, 3))])


def test_only_frequent_training_categories_get_an_input():
    result = standardize_column(
        np.r_[np.arange(500), 499, [498] * 9], ColumnType.CATEGORICAL, range(501)
    )
    assert result.shape[1] == MAX_CATEGORY_COUNT
    assert (result[499, 0], result[498].sum()) == (1, 0)


def test_quantiles_match_numpy():
    generator, levels = np.random.default_rng(0), np.linspace(0, 1, 7)
    numbers = np.where(generator.random((50, 4)) < 0.3, np.nan, generator.normal(size=(50, 4)))
    np.testing.assert_allclose(
        compute_quantiles(numbers, levels), np.nanquantile(numbers, levels, axis=0)
    )
