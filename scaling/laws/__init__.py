"""One model of learning curves, and the forecasts, formulas, gains and plans derived from it."""

from scaling.laws.answers import Amount, Bottleneck, Control, Diagnosis, Thinning
from scaling.laws.backtest import BACKTEST_FACTORS, Backtests
from scaling.laws.curve_law import CurveLaw, ForecastCurve, fit_curves
from scaling.laws.gain import Gain
from scaling.laws.inference.samples import DEFAULT_LEVEL
from scaling.laws.law import Law
from scaling.laws.plan import Forecast, Plan
from scaling.laws.power_law import Parameter, PowerLaw
from scaling.laws.quantity import Quantity
from scaling.laws.sizes import (
    BALANCE_TOLERANCE,
    DEFAULT_SCALE_FACTOR,
    MAX_REACH,
    MIN_SIZE_SPAN,
    SIZE_TOLERANCE,
    TooFewSizesError,
)
from scaling.laws.square_root import compute_roc_slope, compute_square_root_share
from scaling.laws.tables import fit, fit_each, fit_log

__all__ = [
    "BACKTEST_FACTORS",
    "BALANCE_TOLERANCE",
    "DEFAULT_LEVEL",
    "DEFAULT_SCALE_FACTOR",
    "MAX_REACH",
    "MIN_SIZE_SPAN",
    "SIZE_TOLERANCE",
    "Amount",
    "Backtests",
    "Bottleneck",
    "Control",
    "CurveLaw",
    "Diagnosis",
    "Forecast",
    "ForecastCurve",
    "Gain",
    "Law",
    "Parameter",
    "Plan",
    "PowerLaw",
    "Quantity",
    "Thinning",
    "TooFewSizesError",
    "compute_roc_slope",
    "compute_square_root_share",
    "fit",
    "fit_curves",
    "fit_each",
    "fit_log",
]
