"""A linear probe of embeddings: logistic regression with a Gaussian prior, solved by L-BFGS."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
lazy from scipy.optimize import minimize
lazy from scipy.special import expit

from scaling.core.types import FloatArray
from scaling.training.estimator import EstimatorTrainer
from scaling.training.models.base import Model, ModelArtifacts
from scaling.training.preprocessing.encodings import (
    ColumnTypes,
    Encoding,
    FeatureEncoding,
    list_columns,
)
from scaling.training.preprocessing.features import Features
lazy from scaling.data.column_types import ColumnType

_MAX_ITERATIONS = 200


class LinearProbeModel(Model):
    """`prior_variance` is the prior variance of the logit of one column or of one whole vector."""

    prior_variance: float = Field(3.0, gt=0, le=1e6)

    def is_network(self, artifacts: ModelArtifacts) -> bool:
        return False

    def build_trainer(self, examples: Features, artifacts: ModelArtifacts) -> EstimatorTrainer:
        vector_widths = [block.shape[1] for block in examples.dense.vectors]
        estimator = _LogisticRegression(self.prior_variance, vector_widths)
        return EstimatorTrainer(estimator, examples)


class Probe(LinearProbeModel):
    """A linear probe of the table's own vectors, numbers and categories."""

    version = 1
    hashed_keys = ("prior_variance",)

    kind: Literal["probe"] = "probe"

    def get_encoding(self, column_types: ColumnTypes) -> Encoding:
        supported_columns = list_columns(
            column_types, ColumnType.VECTOR, ColumnType.NUMERIC, ColumnType.CATEGORICAL
        )
        self.require_only_columns(
            supported_columns, column_types, "vectors, numbers and categories"
        )
        return FeatureEncoding(None)


@dataclass
class _LogisticRegression:
    """Maximum a posteriori logistic regression, with scikit-learn's interface."""

    prior_variance: float
    vector_widths: list[int]
    """The dimension of each vector column. Their inputs come last, and share one prior variance."""

    def fit(self, inputs: NDArray[np.float32], labels: Any, sample_weight: Any = 1.0) -> None:
        """Fit to `inputs` with shape [row_count, input_width] and `labels` of 0 and 1."""
        scalar_count = inputs.shape[1] - sum(self.vector_widths)
        block_widths = np.repeat([1, *self.vector_widths], [scalar_count, *self.vector_widths])
        prior_scales = np.sqrt(self.prior_variance / block_widths)
        # The solver works in units that give every parameter a similar curvature: a weight in its
        # prior scale, and the intercept, whose curvature grows with the row count, in this one.
        intercept_scale = 1 / np.sqrt(len(labels))

        def compute_loss_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
            weights = parameters[1:]
            coefficients = (weights * prior_scales).astype(np.float32)
            logits = inputs @ coefficients + intercept_scale * parameters[0]
            losses = sample_weight * (np.logaddexp(0, logits) - labels * logits)
            residuals = sample_weight * (expit(logits) - labels)
            weight_gradient = residuals.astype(np.float32) @ inputs * prior_scales + weights
            gradient = np.append(intercept_scale * residuals.sum(), weight_gradient)
            return losses.sum() + weights @ weights / 2, gradient

        initial = np.zeros(1 + inputs.shape[1])
        options: Any = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-7}
        solution = minimize(
            compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", options=options
        ).x
        self.intercept_ = intercept_scale * solution[0]
        self.coef_ = solution[1:] * prior_scales

    def decision_function(self, inputs: NDArray[np.float32]) -> FloatArray:
        """Return the logit of each row of `inputs`."""
        return np.asarray(inputs @ self.coef_ + self.intercept_)
