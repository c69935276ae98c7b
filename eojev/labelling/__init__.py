"""The review page, where a person labels chips."""
