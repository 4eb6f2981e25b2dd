"""Many takes on many devices: shot lists, checks, scheduling, workers and the summary."""
