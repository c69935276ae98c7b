"""Labels from spreadsheets, JSON Lines, vector files and reference rasters, matched to a run's chips."""
