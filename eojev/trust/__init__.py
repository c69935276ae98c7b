"""How far a run's answers can be trusted. Nothing here needs the model."""
