load("@tensorflow//:flags.bzl", "TF_COPTS")
load(":build_config.bzl", "COPTS", "LINKOPTS", "UNITS")

[
    genrule(
        name = unit + "_unit",
        srcs = glob([folder + "/**/*.cc" for folder in folders]),
        outs = [unit + "_unit.cc"],
        cmd = "printf '#include \"%s\"\\n' $(SRCS) > $@",
    )
    for unit, folders in UNITS.items()
]

cc_library(
    name = "sources",
    textual_hdrs = glob(
        [top + pattern for top in ["kernels", "ops"] for pattern in ["/**/*.cc", "/**/*.h"]],
        allow_empty = True,
    ),
    deps = ["@tensorflow//:framework"],
)

cc_library(
    name = "kernels",
    srcs = [unit + "_unit.cc" for unit in UNITS],
    copts = COPTS + TF_COPTS,
    linkstatic = True,
    deps = [":sources"],
    alwayslink = True,
)

cc_binary(
    name = "_tfsnap_ops.so",
    linkopts = LINKOPTS,
    linkshared = True,
    deps = [":kernels"],
)

cc_test(
    name = "parsers_test",
    size = "small",
    srcs = glob(["tests/fuzz/*.cc"]),
    copts = COPTS + TF_COPTS,
    deps = [":kernels"],
)
