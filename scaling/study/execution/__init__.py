"""Convert runs to jobs, and train them on local workers or on a Dask cluster."""
