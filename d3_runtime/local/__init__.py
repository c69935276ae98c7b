"""What the models that run in this process share: their place, their memory, a token budget and an image cache."""
