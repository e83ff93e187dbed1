"""Altair charts of curves, laws and studies. They display in a notebook, and `save` writes them."""

from scaling.report.charts import backtests, curves, forecast_curves, laws, maps
from scaling.report.charts.altair import apply_theme, wrap_for_altair
from scaling.report.charts.export import save
from scaling.report.charts.roc import (
    plot_precision_recall,
    plot_roc,
    plot_roc_views,
    plot_score_distributions,
)
from scaling.report.charts.theme import sample_palette

colors = sample_palette
themed = apply_theme

roc = wrap_for_altair(plot_roc)
roc_views = wrap_for_altair(plot_roc_views)
precision_recall = wrap_for_altair(plot_precision_recall)
score_distributions = wrap_for_altair(plot_score_distributions)

curves_by_size = wrap_for_altair(curves.plot_curves_by_size)
curves_by_balance = wrap_for_altair(curves.plot_curves_by_balance)
curves_by_cell = wrap_for_altair(curves.plot_curves_by_cell)
curves_by_arm = wrap_for_altair(curves.plot_curves_by_arm)
curve_differences = wrap_for_altair(curves.plot_curve_differences)
arm_gains = wrap_for_altair(curves.plot_arm_gains)
forecast_curve = wrap_for_altair(forecast_curves.plot_forecast_curve)

backtest_curve = wrap_for_altair(forecast_curves.plot_backtest_curve)
law = wrap_for_altair(laws.plot_laws)
predicted_against_observed = wrap_for_altair(backtests.plot_predicted_against_observed)
heat_maps = wrap_for_altair(maps.plot_heat_maps)

__all__ = [
    "arm_gains",
    "backtest_curve",
    "colors",
    "curve_differences",
    "curves_by_arm",
    "curves_by_balance",
    "curves_by_cell",
    "curves_by_size",
    "forecast_curve",
    "heat_maps",
    "law",
    "precision_recall",
    "predicted_against_observed",
    "roc",
    "roc_views",
    "save",
    "score_distributions",
    "themed",
]
