"""The live page, where a person teaches, certifies and finishes a run, and its local server."""
