"""Fits heads on the features that a run stores."""
