#!/bin/sh
# Records the TensorFlow in use, for Bazel and for installers other than pip.
# Set PYTHON to choose an interpreter other than python3.
set -eu
cd "$(dirname "$0")"
export NO_GCE_CHECK=true AWS_EC2_METADATA_DISABLED=true TF_CPP_MIN_LOG_LEVEL=3

"${PYTHON:-python3}" - <<'END'
import shlex
import sys

try:
    import tensorflow as tf
except ImportError:
    sys.exit(f"{sys.executable} has no TensorFlow. Install it, or set PYTHON.")

settings = {
    "TF_INCLUDE": tf.sysconfig.get_include(),
    "TF_LIBRARY": tf.sysconfig.get_lib(),
    "TF_FLAGS": " ".join(f for f in tf.sysconfig.get_compile_flags() if f[:2] != "-I"),
}
with open(".tf_configure.bazelrc", "w") as file:
    for name, value in settings.items():
        print("common", shlex.quote(f"--repo_env={name}={value}"), file=file)
with open(".tf_configure.python", "w") as file:
    print(sys.executable, file=file)
print(f"Configured for TensorFlow {tf.__version__} in {tf.sysconfig.get_lib()}.")
END
