# Marks the root for `bazel query`.
