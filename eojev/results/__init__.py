"""`Results`, the handle that users get on a run."""
