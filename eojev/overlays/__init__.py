"""Heads and policies, and the pure function that lays them over a run's rows."""
