"""`hyper.txt`: the settings that the user may edit while a run trains."""

import re
import time
from collections.abc import Mapping

import numpy as np

from ...data.errors import UsageError, unknown
from ...data.files.outputs import write_text
from ...data.files.text import read_text
from ..assembly.parts import Parts
from ..logs.console import warn
from ..logs.row import Row

_MAX_BYTES = 2**16
_SETTLE_SECONDS = 1.0
_HEADER = "# Edit and save to change these while the run trains. Schedules still apply.\n"


class LiveSettings:
    """Keeps an agent's live settings equal to the `name: value` lines of a file."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._path, self._agent = parts, parts.folder.hyper, parts.agent
        self._seen: tuple | None = None

    def read_edits(self, step: int, row: Row) -> None:
        """On the chief."""
        if self._parts.is_chief:
            self.poll(step)

    def share(self, step: int, row: Row) -> None:
        """Gives all replicas the chief's values."""
        self._parts.team.copy_from_chief(self._agent.live)

    def write_changes(self) -> None:
        """Writes the file for a new run, or with the values that this launch changes."""
        records, live = self._parts.records, self._agent.live
        changed = {name: new for name, (_, new) in records.changes.items() if name in live}
        if changed or not records.resumed or not self._path.exists():
            self.write(changed)

    def values(self) -> dict[str, float]:
        """The live settings as they stand."""
        live = self._agent.live
        return {name: float(str(variable.value.value().numpy())) for name, variable in live.items()}

    def write(self, changed: Mapping[str, float]) -> None:
        """Sets some settings, and writes the file anew."""
        for name, value in changed.items():
            self._agent.live[name].assign(value)
        write_text(
            self._path,
            _HEADER + "".join(f"{name}: {value}\n" for name, value in self.values().items()),
        )

    def _parse(self, line: str) -> tuple[str, float]:
        match = re.fullmatch(r"([\w-]+)\s*[:=\s]\s*(\S+)", line)
        if not match:
            raise UsageError("A line must be `name: value`.")
        name = match[1].lower().replace("-", "_")
        if name not in self._agent.live:
            raise unknown("live setting", name, self._agent.live)
        value = self._agent.settings.declarations()[name].parse(match[2])
        if abs(value) > float(np.finfo(np.float32).max):
            raise UsageError(f"{name}={value} is too large for float32.")
        return name, value

    def _is_new(self) -> bool:
        status = self._path.stat()
        stamp = (status.st_mtime_ns, status.st_size, status.st_ino)
        if stamp == self._seen:
            return False
        # Without its last newline, the file may still be on its way: 0.001 could read as 0.0.
        unsettled = (
            abs(time.time() - status.st_mtime) < _SETTLE_SECONDS and status.st_size <= _MAX_BYTES
        )
        if unsettled and not self._path.read_bytes().rstrip(b"\0").endswith(b"\n"):
            return False
        self._seen = stamp
        return True

    def poll(self, step: int) -> None:
        """Applies the file if it changed. A line that makes no sense gets a warning."""
        try:
            lines = (
                read_text(self._path, max_bytes=_MAX_BYTES).splitlines() if self._is_new() else []
            )
        except FileNotFoundError:  # Editors replace the file as they save.
            return
        except (UsageError, OSError) as error:
            return warn(f"Ignoring {self._path.name}: {error}")
        wanted = {}
        for number, line in enumerate(lines, 1):
            try:
                if content := line.partition("#")[0].strip():
                    wanted.update([self._parse(content)])
            except UsageError as error:
                warn(f"Ignoring line {number} of {self._path}, {line!r:.80}. {error}")
        for name, value in wanted.items():
            if np.float32(value) != np.float32(old := self.values()[name]):
                self._agent.live[name].assign(value)
                self._parts.console.say(
                    f"Step {step:,}: {self._path.name} changed {name} from {old:g} to {value:g}."
                )
