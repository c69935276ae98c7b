"""Run EO-Jev style decision models on satellite and aerial imagery."""

import lazy_loader

# The names are listed in `__init__.pyi`. Each is imported on first use, so that `import eojev` stays instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
