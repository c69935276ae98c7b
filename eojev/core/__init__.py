"""What every layer uses: errors, names, safe writing, progress, and the description of a feature."""
