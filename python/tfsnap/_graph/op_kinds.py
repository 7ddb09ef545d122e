"""What tfsnap knows about TensorFlow's ops. An op that is in no set gets the cautious treatment."""

from tfsnap._base import tf_private
from tfsnap._graph.nodes import NodeDef


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


PARALLEL_MAPS = _ops("ParallelMapDataset ParallelMapDatasetV2")
CACHES = _ops("CacheDataset CacheDatasetV2")
SHUFFLES = _ops(
    "ShuffleDataset ShuffleDatasetV2 ShuffleDatasetV3 "
    "ShuffleAndRepeatDataset ShuffleAndRepeatDatasetV2"
)
PARSERS = _ops("ParseExampleDataset ParseExampleDatasetV2")
BATCHES = _ops(
    "BatchDataset BatchDatasetV2 ParallelBatchDataset PaddedBatchDataset PaddedBatchDatasetV2"
)
CSV_READERS = _ops("CSVDataset CSVDatasetV2")

# These take the graph of their input, to hash it, rewrite it or send it.
SERIALIZE_INPUT = _ops(
    "SnapshotDataset SnapshotDatasetV2 OptimizeDataset OptimizeDatasetV2 FinalizeDataset "
    "AutoShardDataset ExperimentalAutoShardDataset"
)
# How many inputs follow the function's captured ones; the first of them is the cycle length.
INTERLEAVES = {
    "InterleaveDataset": 2,
    "ParallelInterleaveDatasetV2": 3,
    "ParallelInterleaveDatasetV3": 3,
    "ParallelInterleaveDatasetV4": 5,
    "ParallelInterleaveDataset": 5,
    "ExperimentalParallelInterleaveDataset": 5,
    "LegacyParallelInterleaveDatasetV2": 4,
}

# Their cardinality may be wrong. A cache file may hold other data than its input, and TensorFlow
# counts sliding windows as if the last ones, which it drops, were whole.
MAY_MISCOUNT = CACHES | _ops("SlidingWindowDataset ExperimentalSlidingWindowDataset")

# Datasets with two seeds among their inputs: where the first seed is.
SEEDED = {
    "ShuffleDataset": 2,
    "ShuffleDatasetV3": 2,
    "ShuffleAndRepeatDataset": 2,
    "ShuffleAndRepeatDatasetV2": 2,
    "SamplingDataset": 2,
    "GlobalShuffleDataset": 1,
    "ExperimentalRandomDataset": 0,
    "RandomDataset": 0,
    "RandomDatasetV2": 0,
}

# The last input of these is a handle to their state, which the original dataset shares.
HAVE_SEED_GENERATOR = _ops(
    "ShuffleDatasetV3 ShuffleAndRepeatDatasetV2 RandomDatasetV2 GlobalShuffleDataset"
)

MAPS = PARALLEL_MAPS | _ops(
    "MapDataset ExperimentalMapDataset MapAndBatchDataset ExperimentalMapAndBatchDataset"
)

# Which elements these give, or in which order, depends on the values that they take.
SELECT_BY_VALUE = _ops(
    "FilterDataset ParallelFilterDataset TakeWhileDataset UniqueDataset GroupByWindowDataset "
    "GroupByReducerDataset DirectedInterleaveDataset"
)

# The same, except that the random numbers in their own functions need not decide anything.
EXPAND_BY_VALUE = frozenset(INTERLEAVES) | _ops(
    "FlatMapDataset UnbatchDataset ExperimentalUnbatchDataset"
)

# These commute with splitting: run on each part, they give the same elements in the same order.
ONE_FOR_ONE = _ops("MapDataset PrefetchDataset OptionsDataset") | PARALLEL_MAPS | PARSERS
ANY_FOR_ONE = _ops("FilterDataset FlatMapDataset UnbatchDataset IgnoreErrorsDataset")

# The op of from_sequence and from_files. It commutes with splitting too, and is costly.
IN_HELPERS = "TfsnapPythonDataset"

# Sources that reach any element at no cost.
SEEKABLE = _ops("TensorSliceDataset RangeDataset TfsnapReadDataset")

FILE_READERS = CSV_READERS | _ops(
    "TFRecordDataset TFRecordDatasetV2 TextLineDataset FixedLengthRecordDataset "
    "FixedLengthRecordDatasetV2 ReadFile"
)

# Ops that open files: which input has the paths.
PATH_INPUTS = {
    **dict.fromkeys(FILE_READERS, 0),
    **dict.fromkeys(CACHES, 1),
    **dict.fromkeys(
        _ops(
            "WriteFile MatchingFiles LoadDataset SnapshotChunkDataset ListSnapshotChunksDataset "
            "SnapshotDatasetReader TfsnapReadDataset Restore RestoreSlice RestoreV2 Save "
            "SaveSlices SaveV2 AppendSlices MergeAppendedSlices"
        ),
        0,
    ),
    **dict.fromkeys(
        _ops(
            "SnapshotDataset SnapshotDatasetV2 SaveDataset SaveDatasetV2 DatasetToTFRecord "
            "InitializeTableFromTextFile InitializeTableFromTextFileV2"
        ),
        1,
    ),
}

# Datasets that only pick and arrange elements that are in memory, and so cannot fail on one.
# The second form of shuffle takes its seeds from a resource, which cannot be pinned.
INFALLIBLE = (SHUFFLES - {"ShuffleDatasetV2"}) | _ops(
    "Const DummySeedGenerator Placeholder TensorSliceDataset TensorDataset RangeDataset "
    "SparseTensorSliceDataset TakeDataset SkipDataset ShardDataset ZipDataset RepeatDataset "
    "ConcatenateDataset OptionsDataset PrefetchDataset RandomDataset RandomDatasetV2 "
    "SamplingDataset"
)

# Datasets that cost little, and give the same elements in every process once they are pinned.
CHEAP_DATASETS = (
    INFALLIBLE
    | ANY_FOR_ONE
    | BATCHES
    | (ONE_FOR_ONE - PARSERS)
    | (FILE_READERS - {"ReadFile"})
    | frozenset(INTERLEAVES)
    | _ops(
        "TfsnapReadDataset LoadDataset AssertCardinalityDataset DirectedInterleaveDataset "
        "RebatchDatasetV2 TakeWhileDataset UniqueDataset WindowDataset ScanDataset"
    )
)

# The same, for the ops in those datasets' functions.
CHEAP_OPS = CHEAP_DATASETS | _ops(
    "Identity IdentityN NoOp Cast Add AddV2 Sub Mul RealDiv FloorDiv FloorMod Neg Abs Maximum "
    "Minimum Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot "
    "Select SelectV2 Pack Unpack Reshape Shape Size Squeeze ExpandDims StridedSlice Range Fill "
    "ConcatV2 GatherV2 AsString StringJoin StringLength StringStrip StringToNumber Substr "
    "StatelessMultinomial"
)

READ_VARIABLES = _ops("ReadVariableOp ResourceGather ResourceGatherNd")
PYTHON = _ops("PyFunc PyFuncStateless EagerPyFunc GeneratorDataset")

# Marked stateful, but they change nothing that another element could see.
_READ_ONLY = (
    CHEAP_DATASETS
    | FILE_READERS
    | _ops(
        "ReadVariableOp ResourceGather ResourceGatherNd VariableShape LookupTableFindV2 "
        "LookupTableSizeV2 Assert Print PrintV2 CheckNumerics CheckNumericsV2 If While Case "
        "StatefulPartitionedCall ReduceDataset DatasetToSingleElement DummyMemoryCache "
        "TfsnapGather"
    )
) - {"TfsnapReadDataset"}


# Datasets that a function may make without carrying anything over to its next call.
_PURE_DATASETS = (
    _READ_ONLY
    | MAPS
    | PARSERS
    | SELECT_BY_VALUE
    | _ops(
        "DatasetCardinality DenseToSparseBatchDataset ListDataset MatchingFilesDataset "
        "RebatchDataset SleepDataset SlidingWindowDataset AssertNextDataset AssertPrevDataset "
        "MaxIntraOpParallelismDataset PrivateThreadPoolDataset"
    )
)


def is_random(node: NodeDef) -> bool:
    """Whether a node is an op that draws from a generator of its own."""
    return "seed2" in node.attr and not any(w in node.op for w in ("Queue", "Cudnn", "Dataset"))


def has_effect(node: NodeDef) -> bool:
    """Whether it matters how often a node in a function runs, or in which order."""
    return is_random(node) or has_state(node) or node.op.startswith("Print")


def has_state(node: NodeDef) -> bool:
    """Whether a node in a function may carry anything from one element to the next."""
    if "Dataset" in node.op and node.op not in _PURE_DATASETS:
        return True  # TensorFlow calls a cache on disk stateless, for one.
    return tf_private.is_stateful(node.op) and node.op not in _READ_ONLY and not is_random(node)
