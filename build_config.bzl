"""The sources and flags that both builds use. Bazel loads this file, and Python
reads it, so it holds only literals."""

# All the files in a unit's folders, but for the tests, are compiled as one,
# because most of the time goes into headers. Several units keep several cores
# busy. The core goes into both the op library and npsnap's module.
CORE_UNITS = {
    "stream": ["core/stream"],
    "reading": ["core/sources", "core/view", "core/fetch", "core/decode"],
    "base": ["core/base", "core/order", "core/format", "core/images", "core/write", "core/helpers", "core/s3"],
}
OP_UNITS = {
    "datasets": ["kernels/datasets", "kernels/migrations"],
    "writing": ["kernels/write", "kernels/python", "kernels/functions"],
    "others": ["kernels/common", "kernels/host", "kernels/slices", "kernels/s3", "ops"],
}
MODULE_UNITS = {"binding": ["binding", "core/standalone"]}

# Within TensorFlow's include folder.
INCLUDES = ["external/curl/include", "external/snappy", "external/zlib", "include"]

# NDEBUG matches TensorFlow's own build, whose inline code it changes.
# Without -fno-semantic-interposition, -fPIC keeps functions from being inlined.
# A fused multiply and add would give a resized picture other bits than stock's.
COPTS = ["-O2", "-fPIC", "-fno-semantic-interposition", "-DNDEBUG", "-ffp-contract=off"]

# TensorFlow's headers raise many warnings once they are inlined.
OP_COPTS = ["-w"]

# nanobind asks for these.
MODULE_COPTS = ["-std=c++17", "-fvisibility=hidden", "-fno-strict-aliasing", "-pthread"]

LINKOPTS = ["-shared", "-Wl,--no-undefined"]
