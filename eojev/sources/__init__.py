"""Scenes, footprints, folders, arrays and benchmark rows, all as numbered chips."""
