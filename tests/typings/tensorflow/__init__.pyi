# Replaces the stubs that pyright bundles, which reject valid code such as `x[..., None]`.
from typing import Any

def __getattr__(name: str) -> Any: ...
