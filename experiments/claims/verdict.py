"""The outcome of testing one claim, and what the claims share."""

from dataclasses import dataclass

ACCURACY = "balanced_accuracy"
PANEL_SIZE = (205, 175)
"""In pixels. Two panels and a legend span a printed page, with labels of about 7 points."""


@dataclass(frozen=True)
class Verdict:
    """A claim with its criteria (`checks`), each true or false, which alone decide the outcome."""

    claim: str
    checks: dict[str, bool]
    evidence: str
    table: list[dict[str, str]]

    @property
    def outcome(self):
        if all(self.checks.values()):
            return "replicates"
        return "in part" if any(self.checks.values()) else "does not replicate"

    def to_dict(self):
        return {
            "claim": self.claim,
            "checks": {criterion: bool(is_met) for criterion, is_met in self.checks.items()},
            "evidence": self.evidence,
            "table": self.table,
            "verdict": self.outcome,
        }
