# The packages' dependency graph and one binary for each command. The parts are imported as
# lockstep.<part>, and their third-party needs are those in pyproject.toml.

package(default_visibility = ["//visibility:public"])

py_library(
    name = "data_lib",
    srcs = glob(["data/**/*.py"]),
    data = glob(["data/*.pyi"]),
)

py_library(
    name = "networks_lib",
    srcs = glob(["networks/**/*.py"]),
    data = glob(["networks/*.pyi"]),
    deps = [":data_lib"],
)

py_library(
    name = "environments_lib",
    srcs = glob(["environments/**/*.py"]),
    data = glob(["environments/*.pyi"]),
    deps = [":data_lib"],
)

py_library(
    name = "agents_lib",
    srcs = glob(["agents/**/*.py"]),
    data = glob(["agents/*.pyi"]),
    deps = [
        ":data_lib",
        ":networks_lib",
    ],
)

py_library(
    name = "train_lib",
    srcs = glob(["train/**/*.py"]),
    data = glob([
        "train/*.pyi",
        "train/presets/*.toml",
    ]),
    deps = [
        ":agents_lib",
        ":data_lib",
        ":environments_lib",
        ":networks_lib",
    ],
)

py_binary(
    name = "train",
    srcs = ["train/train.py"],
    main = "train/train.py",
    deps = [":train_lib"],
)

py_binary(
    name = "tune",
    srcs = ["train/tune.py"],
    main = "train/tune.py",
    deps = [":train_lib"],
)

py_binary(
    name = "evaluate",
    srcs = ["train/evaluate.py"],
    main = "train/evaluate.py",
    deps = [":train_lib"],
)

py_binary(
    name = "export",
    srcs = ["train/export.py"],
    main = "train/export.py",
    deps = [":train_lib"],
)

py_binary(
    name = "predict",
    srcs = ["train/predict.py"],
    main = "train/predict.py",
    deps = [":train_lib"],
)

py_binary(
    name = "visualize",
    srcs = ["train/visualize.py"],
    main = "train/visualize.py",
    deps = [":train_lib"],
)

py_binary(
    name = "sweep",
    srcs = ["train/sweep.py"],
    main = "train/sweep.py",
    deps = [":train_lib"],
)

py_binary(
    name = "report",
    srcs = ["train/report.py"],
    main = "train/report.py",
    deps = [":train_lib"],
)

py_binary(
    name = "record",
    srcs = ["train/record.py"],
    main = "train/record.py",
    deps = [":train_lib"],
)

py_binary(
    name = "inspect",
    srcs = ["train/inspect.py"],
    main = "train/inspect.py",
    deps = [":train_lib"],
)
