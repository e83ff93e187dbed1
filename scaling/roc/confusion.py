"""The confusion matrix at one threshold."""

from dataclasses import dataclass

from scaling.roc.rates import compute_precision


@dataclass(frozen=True)
class Confusion:
    """The confusion matrix of the predictions `scores >= threshold`.

    With weights, counts are sums of weights. Precision, NPV, accuracy and F1 are evaluated
    at `prevalence`. The threshold that predicts no positives is infinity, or NaN if a score is
    itself infinite.
    """

    threshold: float
    tp: float
    fn: float
    tn: float
    fp: float
    prevalence: float

    @property
    def tpr(self) -> float:
        """Sensitivity, or recall: TP / (TP + FN)."""
        return self.tp / (self.tp + self.fn)

    @property
    def tnr(self) -> float:
        """Specificity: TN / (TN + FP)."""
        return self.tn / (self.tn + self.fp)

    @property
    def fpr(self) -> float:
        return self.fp / (self.tn + self.fp)

    @property
    def fnr(self) -> float:
        return self.fn / (self.tp + self.fn)

    @property
    def precision(self) -> float:
        """The positive predictive value; NaN if nothing is predicted positive."""
        return float(compute_precision(self.tpr, self.tnr, self.prevalence))

    @property
    def npv(self) -> float:
        """The negative predictive value; NaN if nothing is predicted negative."""
        return float(compute_precision(self.tnr, self.tpr, 1 - self.prevalence))

    @property
    def flagged_share(self) -> float:
        """The share of all examples that are predicted positive."""
        return self.prevalence * self.tpr + (1 - self.prevalence) * self.fpr

    @property
    def accuracy(self) -> float:
        return self.prevalence * self.tpr + (1 - self.prevalence) * self.tnr

    @property
    def balanced_accuracy(self) -> float:
        return (self.tpr + self.tnr) / 2

    @property
    def f1(self) -> float:
        numerator = 2 * self.prevalence * self.tpr
        return numerator / (numerator + 1 - self.accuracy)
