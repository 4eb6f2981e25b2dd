"""Trains an avatar on a performer's views and poses."""
