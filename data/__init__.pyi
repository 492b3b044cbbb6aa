from .errors import UsageError as UsageError
from .transition import Transition as Transition
