"""Hyperparameters that are learnt in advance. `make tune` writes them to prior.json."""

import json
from dataclasses import dataclass, fields, replace
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class Prior:
    """The defaults are the initial values of tuning. The three groups are tuned in order."""

    # 1. Any learning curve. √slope and √slope_decay at the anchor are normal, censored at 0.
    slope_mean: float = 0.55
    slope_std: float = 0.25
    decay_mean: float = 0.45
    decay_std: float = 0.25
    decay_per_span: float = 0.05
    # Deviations of the measured cells from the law.
    noise_scale: float = 0.025
    log_noise_std: float = 1.0
    validation_noise_share: float = 0.3
    drift_scale: float = 0.1
    log_drift_std: float = 0.7
    drift_growth: float = 0.9
    level_drift_scale: float = 0.2
    balance_offset_scale: float = 0.7
    balance_drift_scale: float = 0.4
    # Deviations from the law beyond the anchor.
    log_gain_std: float = 0.25
    random_walk_scale: float = 0.03

    # 2. A curve whose generalization gap is known. These replace the values of the same meaning.
    gap_slope_mean: float = 0.5
    gap_slope_std: float = 0.05
    gap_slope_std_growth: float = 0.05
    gap_decay_mean: float = 0.55
    gap_log_gain_std: float = 0.3
    gap_random_walk_scale: float = 0.03
    network_log_gain: float = 0.2
    log_gain_per_gap: float = 0.5
    log_gain_per_training_slope: float = 0.0
    log_gain_shift: float = 0.0
    log_gain_per_log_size: float = 0.0

    # 3. The ROC curve, given its area: the shape of a profile, and the law of each of its points.
    profile_slope_std: float = 0.05
    profile_amplitude: float = 0.2
    loading_std: float = 0.1
    own_law_std: float = 0.002
    tilt_std: float = 0.05
    point_drift_scale: float = 0.01
    point_noise_share: float = 0.6
    point_misfit_std: float = 0.003
    evidence_weight: float = 1.0
    run_noise_share: float = 1.0

    def adapt_to_model(self, is_network: bool) -> Prior:
        """Raise the expected gain of a network, which takes more steps on more rows."""
        if not is_network:
            return self
        return replace(self, log_gain_shift=self.log_gain_shift + self.network_log_gain)


_FIELDS = [field.name for field in fields(Prior)]
TABLE_FIELDS = _FIELDS[: _FIELDS.index("gap_slope_mean")]
CURVE_FIELDS = _FIELDS[_FIELDS.index("profile_slope_std") :]
GAP_FIELDS = _FIELDS[len(TABLE_FIELDS) : -len(CURVE_FIELDS)]


@cache
def load_prior() -> Prior:
    text = files("scaling.laws.inference").joinpath("prior.json").read_text("utf-8")
    return Prior(**json.loads(text))
