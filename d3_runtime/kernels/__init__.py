"""The operations of a forward pass: each in plain torch, and in faster twins that are checked before use."""
