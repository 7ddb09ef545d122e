"""A file for each step, and the table of the methods of stock's that are steps of ours."""

from npsnap._plan.step import Step
from npsnap._plan.steps.batch import Batch, PaddedBatch, RaggedBatch
from npsnap._plan.steps.buckets import Buckets
from npsnap._plan.steps.cache import Cache
from npsnap._plan.steps.enumerate import Enumerate
from npsnap._plan.steps.filter import Filter
from npsnap._plan.steps.ignore_errors import IgnoreErrors
from npsnap._plan.steps.interleave import Interleave
from npsnap._plan.steps.map import Map
from npsnap._plan.steps.merging import Concatenate
from npsnap._plan.steps.rebatch import Rebatch
from npsnap._plan.steps.repeat import Repeat
from npsnap._plan.steps.settings import Prefetch, WithOptions
from npsnap._plan.steps.shuffle import Shuffle
from npsnap._plan.steps.subsequence import Subsequence
from npsnap._plan.steps.take_while import TakeWhile
from npsnap._plan.steps.unbatch import Unbatch
from npsnap._plan.steps.window import Window

STEPS: dict[str, type[Step]] = {
    "batch": Batch,
    "bucket_by_sequence_length": Buckets,
    "cache": Cache,
    "concatenate": Concatenate,
    "enumerate": Enumerate,
    "filter": Filter,
    "flat_map": Interleave,
    "ignore_errors": IgnoreErrors,
    "interleave": Interleave,
    "map": Map,
    "padded_batch": PaddedBatch,
    "prefetch": Prefetch,
    "ragged_batch": RaggedBatch,
    "rebatch": Rebatch,
    "repeat": Repeat,
    "shard": Subsequence,
    "shuffle": Shuffle,
    "skip": Subsequence,
    "take": Subsequence,
    "take_while": TakeWhile,
    "unbatch": Unbatch,
    "window": Window,
    "with_options": WithOptions,
}
