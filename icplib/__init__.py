"""Invariant causal prediction: the direct causes of a target, from several environments."""

import lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so importing icplib costs nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
