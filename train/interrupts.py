"""Turning Ctrl-C and SIGTERM into a request to save and stop."""

import signal
import threading
from typing import Any, Self


class Interrupts:
    """While entered, notes the first signal in `received`. A second one acts at once."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {
                number: signal.signal(number, self._note)
                for number in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def _note(self, number: int, _: object) -> None:
        repeated, self.received = self.received == number == signal.SIGINT, number
        if repeated:
            self.deliver()

    def deliver(self) -> None:
        """Raises what the noted signal would have, if there was one."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        if self.received:
            raise SystemExit(128 + self.received)

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
