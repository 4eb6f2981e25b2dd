"""Runs a batch's jobs in local processes or on a Dask cluster."""
