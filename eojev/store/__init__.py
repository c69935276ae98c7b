"""A run's folder, manifest, table and features, and the stored formats with their migrations."""
