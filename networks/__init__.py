"""Keras builders, observation encoders, action heads and normalisers."""

import os
import sys

import lazy_loader

if "keras" not in sys.modules:  # It reads this as it loads, and prefers it to keras.json.
    os.environ["KERAS_BACKEND"] = "tensorflow"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
