"""The one exception for mistakes that the user can mend."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A mistake in settings, files or an environment. Commands print it with no traceback."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among `choices`, with the nearest one."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.5)
    advice = [f"Did you mean {by_lowercase[match]}?" for match in nearest]
    if len(by_lowercase) <= 16:
        advice.append(f"Choose from: {', '.join(by_lowercase.values())}.")
    return UsageError(" ".join([f"Unknown {kind} {name!r}.", *advice]))
