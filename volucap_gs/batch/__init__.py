"""A night's takes on every device: shot lists, checks, workers and the morning's summary."""
