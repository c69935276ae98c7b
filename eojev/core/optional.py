"""Objects of libraries that are optional, or slow to import."""

import sys


def is_instance(given: object, module: str, *classes: str) -> bool:
    """It imports nothing: whoever has such an object has imported its library."""
    library = sys.modules.get(module)
    return library is not None and isinstance(given, tuple(getattr(library, name) for name in classes))
