"""LoRA fine-tuning, as EO-Jev was trained."""
