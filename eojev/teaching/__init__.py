"""`eojev.teach`: picks the labels that a head learns from."""
