"""Models by name, chains of questions, and the one prediction loop."""
