"""Charts as Vega-Lite specifications. Only `altair.py` imports Altair."""
