"""Train a scikit-learn-style estimator behind the `Trainer` interface."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
lazy import pandas as pd
lazy from scipy import sparse

from scaling.core.types import IndexArray
from scaling.training.custom_models import extend_import_path
from scaling.training.estimator_setup import (
    SklearnConfig,
    apply_sklearn_config,
    list_components,
    route_weights,
    set_seed_and_threads,
)
from scaling.training.job import Job, JobResult
from scaling.training.preprocessing.features import Examples, Features
from scaling.training.preprocessing.standardizer import Standardizer
lazy from scaling.data.column_types import parse_numbers


class EstimatorTrainer:
    """Fits a copy of `estimator` for each job, with one thread and the job's seed.

    Args:
        estimator: The unfitted estimator.
        examples: The encoded columns, the pixels or the DataFrame.
        module_directory: The directory from which the estimator may import.
        sklearn_config: The caller's options of `sklearn.set_config`.
    """

    def __init__(
        self,
        estimator: Any,
        examples: Examples,
        module_directory: Path | None = None,
        sklearn_config: SklearnConfig | None = None,
    ) -> None:
        self._estimator = estimator
        self._examples = examples
        self._module_directory = module_directory
        self._sklearn_config = sklearn_config or {}
        self._thread_pools = ThreadpoolController()
        if isinstance(examples, Features):
            self._standardizer = Standardizer(examples.dense)
        elif isinstance(examples, pd.DataFrame) and not _has_pipeline(estimator):
            self._examples = _convert_times_to_days(examples)

    def train(self, jobs: Sequence[Job]) -> list[JobResult]:
        with extend_import_path(self._module_directory), self._thread_pools.limit(limits=1):
            return [self._train_job(job) for job in jobs]

    def _train_job(self, job: Job) -> JobResult:
        estimator = copy.deepcopy(self._estimator)
        set_seed_and_threads(estimator, job.seed)
        weight_keywords: list[str] = []
        config = self._sklearn_config
        if job.weights is not None:
            weight_keywords, config = route_weights(estimator, config)
        build_inputs = self._fit_input_builder(job)
        with (
            apply_sklearn_config(config),
            _seed_global_generator(job.seed),
            warnings.catch_warnings(),
        ):
            # A calibrator cannot tell that its pipeline gets the weights under another keyword.
            warnings.filterwarnings("ignore", "Since .* does not appear to accept sample_weight")
            weight_arguments = dict.fromkeys(weight_keywords, job.weights)
            estimator.fit(build_inputs(job.rows), job.labels.astype(np.int64), **weight_arguments)
            # Margins are preferred, since probabilities saturate and create ties in the tails.
            has_margins = hasattr(estimator, "decision_function")
            method = estimator.decision_function if has_margins else estimator.predict_proba
            scores = [
                _predict_positive_column(method, build_inputs(rows)) for rows in job.scored_rows
            ]
            threshold = _find_decision_threshold(
                estimator, build_inputs, job.scored_rows[0], scores[0], 0.0 if has_margins else 0.5
            )
        parameter_count = _count_parameters(estimator)
        return JobResult(tuple(scores), threshold, None, "cpu", parameter_count=parameter_count)

    def _fit_input_builder(self, job: Job) -> Callable[[IndexArray], Any]:
        """Return a function from row indices to inputs, standardised by the rows of `job`."""
        examples = self._examples
        if isinstance(examples, pd.DataFrame):
            table = _order_categories(examples, job.rows)
            return lambda rows: table.iloc[rows]
        if not isinstance(examples, Features):
            return lambda rows: examples[rows].reshape(len(rows), -1) / np.float32(255)
        input_map = self._standardizer.fit(job.rows, job.labels)

        def build_inputs(rows: IndexArray) -> Any:
            dense = input_map.compute_inputs(self._standardizer.columns.take(rows))
            if examples.bags is None:
                return dense
            parts = [sparse.csr_array(dense), examples.bags.take(rows).to_matrix()]
            combined = sparse.csr_matrix(sparse.hstack(parts, format="csr"))
            combined.sum_duplicates()
            return combined

        return build_inputs


def _has_pipeline(estimator: Any) -> bool:
    return any(hasattr(component, "steps") for component in list_components(estimator))


def _convert_times_to_days(table: pd.DataFrame) -> pd.DataFrame:
    """Replace dates and durations, which only a pipeline's own steps can encode, by numbers."""
    names = [name for name in table if table[name].dtype.kind in "mM"]
    return table.assign(**{str(name): parse_numbers(table[name]) for name in names})


def _order_categories(table: pd.DataFrame, training_rows: IndexArray) -> pd.DataFrame:
    """Put the categories of `training_rows` first, so that no other row affects their codes."""
    columns = {}
    for name, column in table.select_dtypes("category").items():
        is_unseen = ~column.cat.categories.isin(column.iloc[training_rows].unique())
        order = np.argsort(is_unseen, kind="stable")
        columns[str(name)] = column.cat.reorder_categories(column.cat.categories[order])
    return table.assign(**columns)


@contextmanager
def _seed_global_generator(seed: int) -> Iterator[None]:
    """Temporarily seed NumPy's global generator, which `random_state=None` uses."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


def _predict_positive_column(method: Callable[..., Any], inputs: Any) -> NDArray[Any]:
    """Return the last column of `method(inputs)`, which belongs to the positive class."""
    threads = {"thread_count": 1} if "thread_count" in inspect.signature(method).parameters else {}
    output = np.asarray(method(inputs, **threads))
    if len(output) != inputs.shape[0]:
        raise ValueError(f"the estimator gave {len(output):,} scores for {inputs.shape[0]:,} rows")
    return output.reshape(len(output), -1)[:, -1]


def _find_decision_threshold(
    estimator: Any,
    build_inputs: Callable[[IndexArray], Any],
    rows: IndexArray,
    scores: NDArray[Any],
    default: float,
) -> float:
    """Return the lowest of `scores` that `predict` classifies as positive, or `default`."""
    if not hasattr(estimator, "predict"):
        return default
    order = np.argsort(scores)
    split = int(np.searchsorted(scores[order], default))
    nearest = order[max(split - 1, 0) : split + 1]
    nearest_predictions = _predict_positive_column(estimator.predict, build_inputs(rows[nearest]))
    if np.array_equal(nearest_predictions, scores[nearest] >= default):
        return default
    predictions = _predict_positive_column(estimator.predict, build_inputs(rows))
    if not np.isin(predictions, (0, 1)).all():
        return default
    candidates = np.append(scores[order], np.nextafter(scores.max(), np.inf))
    return float(candidates[np.count_nonzero(predictions == 0)])


def _count_parameters(estimator: Any) -> int | None:
    """Count the weights of a linear model or a perceptron. Return None for other estimators."""
    while hasattr(estimator, "steps"):
        estimator = estimator.steps[-1][1]
    if hasattr(estimator, "coefs_"):
        return sum(map(np.size, [*estimator.coefs_, *estimator.intercepts_]))
    if isinstance(weights := getattr(estimator, "coef_", None), np.ndarray):
        return int(np.count_nonzero(weights)) + 1
    return None
