"""Stock SmolVLM chat models, scored by the likelihood of each option's own words."""
