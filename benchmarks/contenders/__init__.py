"""The readers that peers.py compares. Each runs in a process of its own."""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    label: str
    apart: bool = False  # Whether it runs in the environment that has no TensorFlow.


# By class. Those that use the files of another come after it.
CONTENDERS = {
    "Npsnap": Entry("numpy_snapshots", "npsnap"),
    "Tfsnap": Entry("tf_data", "tfsnap"),
    "Stock": Entry("tf_data", "stock"),
    "TfRecord": Entry("tf_data", "TFRecord"),
    "Grain": Entry("array_record_grain", "Grain"),
    "LitData": Entry("lit_data", "litData", apart=True),
    "Lance": Entry("arrow", "Lance", apart=True),
    "HuggingFace": Entry("arrow", "datasets", apart=True),
    "Stateful": Entry("arrow", "torchdata", apart=True),
    "Zephon": Entry("zephon_pipeline", "Zephon", apart=True),
    "Limit": Entry("limit", "limit"),
}
