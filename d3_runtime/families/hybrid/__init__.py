"""d3 checkpoints: Qwen3.5, a hybrid of DeltaNet and attention layers, read out at the last token."""
