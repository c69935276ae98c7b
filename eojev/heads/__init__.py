"""Small heads on the features that a run stores."""
