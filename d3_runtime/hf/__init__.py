"""transformers' `AutoModel` and `pipeline("decision")`, and the call forms of the format's authors."""
