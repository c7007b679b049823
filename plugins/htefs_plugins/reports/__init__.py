"""Three renderings of a result and its findings: the terminal, result.json and an HTML page. None computes a figure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
