"""Tasks, their questions and options, and the bundled YAML files."""
