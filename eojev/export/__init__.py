"""Files and pictures made from a `RunView`."""
