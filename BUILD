load("@tensorflow//:flags.bzl", "TF_COPTS")
load(":build_config.bzl", "COPTS", "CORE_UNITS", "LINKOPTS", "OP_COPTS", "OP_UNITS")

UNITS = OP_UNITS | CORE_UNITS

[
    genrule(
        name = unit + "_unit",
        srcs = glob(
            [folder + "/**/*.cc" for folder in folders],
            exclude = ["**/*_test.cc"],
        ),
        outs = [unit + "_unit.cc"],
        cmd = "printf '#include \"%s\"\\n' $(SRCS) > $@",
    )
    for unit, folders in UNITS.items()
]

cc_library(
    name = "sources",
    textual_hdrs = glob(
        [top + pattern for top in ["core", "kernels", "ops"] for pattern in ["/**/*.cc", "/**/*.h"]],
        allow_empty = True,
    ),
    deps = ["@tensorflow//:framework"],
)

cc_library(
    name = "kernels",
    srcs = [unit + "_unit.cc" for unit in UNITS],
    copts = COPTS + OP_COPTS + TF_COPTS,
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
    name = "load_test",
    size = "small",
    srcs = ["//bazel:load_test.cc"],
    args = ["$(rootpath :_tfsnap_ops.so)"],
    data = [":_tfsnap_ops.so"],
    linkopts = ["-ldl"],
)
