"""The System One HTTP API. It needs FastAPI, so only `d3_runtime.serve` imports it."""
