"""From features and labels to heads, in memory. `teach` and the cascade both fit here."""
