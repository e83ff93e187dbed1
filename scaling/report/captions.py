"""The titles of the report's sections and the captions of its figures."""

SECTION_TITLES = {
    "growth": "Laws and their backtests",
    "models": "Models",
    "arms": "Arms (experiment variants)",
    "mix": "Class ratio",
    "segments": "Segments",
    "curves": "ROC curves",
    "recorded": "Earlier forecasts",
    "tests": "Backtest errors",
    "formula": "Power laws",
    "measured": "Measured values",
    "setup": "Setup",
}

FIGURE_CAPTIONS = {
    "laws": "Measured values and the fitted law, up to ten times the current data.",
    "predicted-against-observed": "Every held-out cell (grid point), forecast by a law that was "
    "fitted without it.",
    "backtest-curve": "The ROC curve of the largest cell, under its forecast from smaller cells.",
    "log-log": "The error on logarithmic axes. A floor is subtracted only where it is identified.",
    "models": "Each model's measured values and law.",
    "forecast-curve": "The ROC curve forecast for ten times the data.",
    "curves": "The ROC curve of each training set.",
    "curves-by-size": "The ROC curve at each training size.",
    "curves-by-balance": "The ROC curve at each class ratio.",
    "balance-differences": "The effect of the class ratio along the curve. Above zero is better.",
    "heat-map": "Measured values by size and class ratio.",
    "plans": "The forecast for any count of each class.",
    "arms": "The ROC curve of each arm.",
    "arm-gains": "The effect of each arm along the curve. Above zero is better.",
    "segments": "The ROC curves of the weakest segments.",
}
