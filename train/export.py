"""The `export` binary."""

import dataclasses
from typing import TYPE_CHECKING

from ..data.settings import setting
from .binary import ReadOptions, Results, reader

if TYPE_CHECKING:
    from .run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Its flags."""

    output: str = setting(
        "",
        "The folder to write, or a name ending in .tflite or .onnx. By default export/ in the run.",
    )
    format: str = setting(
        "auto",
        "The format. auto goes by the ending of output, and tf_agents writes a policy that "
        "TF-Agents loads.",
        choices=("auto", "saved_model", "tflite", "onnx", "tf_agents"),
    )


def main(options: Options, run: Run) -> Results:
    """Writes the export."""
    path = run.export(options.output or run.folder.name / "export", format=options.format)
    yield {"output": str(path)}, f"Wrote {path}."


COMMAND = reader("export", Options, main)

if __name__ == "__main__":
    COMMAND.run()
