"""Runs: many chips, one folder, resumable."""
