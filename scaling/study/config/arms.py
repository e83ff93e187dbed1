"""Arms: the variants of an experiment, and their treatments of training rows and labels.

A treatment is a field of `Treatment` and a step of `Treatment.apply`. The field names are keys of
the experiment file and part of a run's hash. A field at its default is omitted from the hash.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from scaling.core.config import Settings
from scaling.core.types import BoolArray, ClassCounts, FloatArray
from scaling.data.label_noise import RelabelStrategy, flip_labels, rank_for_relabelling

BASELINE = "baseline"

Proportion = Annotated[float, Field(ge=0, le=1)]


class FlipRates(Settings):
    """The proportion of each class's training labels to flip."""

    positive: Proportion = 0.0
    negative: Proportion = 0.0


class ClassWeights(Settings):
    """The relative weight of each class in the loss."""

    positive: PositiveFloat = 1.0
    negative: PositiveFloat = 1.0


class RelabelSettings(Settings):
    """Which `share` of the rows to relabel, ranked by `folds` models or by one `in_sample`."""

    strategy: RelabelStrategy = "disagreement"
    share: Annotated[float, Field(gt=0, le=1)] = 0.1
    in_sample: bool = False
    folds: Annotated[int, Field(ge=2, le=100)] = 3


@dataclass(frozen=True)
class TreatedLabels:
    """Training labels and sample weights after a treatment.

    `label_counts` has the columns `flipped`, `relabelled` and `mended` of `runs.csv`.
    """

    labels: BoolArray
    weights: NDArray[np.float32] | None
    label_counts: dict[str, int]


class Treatment(Settings):
    """What an arm does to a cell's rows and labels before training."""

    flip: Proportion | FlipRates = 0.0
    relabel: RelabelSettings | None = None
    add_rows: Annotated[float, Field(ge=0, le=1_000)] = 0.0
    weights: Literal["balanced"] | ClassWeights | None = None

    @property
    def flip_rates(self) -> FlipRates:
        if isinstance(self.flip, FlipRates):
            return self.flip
        return FlipRates(positive=self.flip, negative=self.flip)

    @property
    def uses_baseline_data(self) -> bool:
        """Whether the arm trains on the same rows and labels as the baseline."""
        return self.flip_rates == FlipRates() and self.relabel is None and not self.add_rows

    def count_added_rows(self, cell: ClassCounts) -> ClassCounts:
        """Return the rows of each class that `add_rows` adds to `cell`."""
        return cell.scale(self.add_rows)

    def apply(
        self,
        true_labels: BoolArray,
        cell_size: int,
        seed: int,
        get_margins: Callable[[], FloatArray],
    ) -> TreatedLabels:
        """Flip, relabel and weight the labels of one run.

        Args:
            true_labels: The labels of the cell's rows, followed by those of any added rows.
            cell_size: The number of the cell's rows. Added rows keep their true labels.
            seed: The run's seed.
            get_margins: Returns score minus threshold for the cell's rows, with shape
                [cell_size]. It is called only if the treatment relabels.
        """
        rates = self.flip_rates
        noisy_labels = flip_labels(true_labels[:cell_size], rates.positive, rates.negative, seed)
        labels = np.append(noisy_labels, true_labels[cell_size:])
        is_flipped = labels != true_labels
        label_counts = {"flipped": int(is_flipped.sum())}
        if self.relabel:
            ranking = rank_for_relabelling(self.relabel.strategy, noisy_labels, get_margins(), seed)
            relabelled = ranking[: round(self.relabel.share * cell_size)]
            labels[relabelled] = true_labels[relabelled]
            label_counts["relabelled"] = len(relabelled)
            label_counts["mended"] = int(is_flipped[relabelled].sum())
        return TreatedLabels(labels, self.compute_weights(labels), label_counts)

    def compute_weights(self, labels: BoolArray) -> NDArray[np.float32] | None:
        """Return a sample weight for each of `labels`, or None if the arm is unweighted.

        The mean weight is 1, so weighting does not change the effective learning rate.
        """
        if self.weights is None:
            return None
        if self.weights == "balanced":
            counts = ClassCounts.from_labels(labels)
            weights = np.where(labels, max(counts.n_neg, 1), max(counts.n_pos, 1))
        else:
            weights = np.where(labels, self.weights.positive, self.weights.negative)
        return np.asarray(weights / weights.mean(), np.float32)


class Arm(Treatment):
    """A treatment, with overrides of the experiment's [model] and [training] sections."""

    model: dict[str, Any] = Field(default_factory=dict)
    training: dict[str, Any] = Field(default_factory=dict)

    @property
    def treatment(self) -> Treatment:
        """The treatment with `flip` in canonical form, so that equal ones have equal hashes."""
        values = {name: getattr(self, name) for name in Treatment.model_fields}
        values["flip"] = 0 if self.flip_rates == FlipRates() else self.flip_rates
        return Treatment.model_validate(values)


def find_reference_arms(arms: dict[str, Arm]) -> dict[str, str]:
    """Map each of `arms` except the baseline to the arm that it is compared with.

    That is the arm with the same label noise and no other setting, or else the baseline.
    """
    noise_only_arms = {
        arm.flip_rates: name
        for name, arm in arms.items()
        if arm == Arm(flip=arm.flip) and arm != Arm()
    }
    references = {}
    for name, arm in arms.items():
        if name != BASELINE:
            reference = noise_only_arms.get(arm.flip_rates, BASELINE)
            references[name] = BASELINE if reference == name else reference
    return references
