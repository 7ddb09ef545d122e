"""The inputs of the nodes of tfsnap's datasets, which the files in ops describe."""

import tensorflow as tf

from npsnap._plan.seeds import derive_seed
from tfsnap._base import tf_private
from tfsnap._graph.graph import PLANS, Graph, Scope
from tfsnap._graph.nodes import NodeDef

LOAD_KEYS, WAITS, UNCHECKED_SPECS, STEPS, EPOCH_KEY = range(1, 6)  # Inputs of TfsnapReadDataset.
STAGES, SLOTS, STEP_KEYS, AUDIENCE, LEAST_EPOCH = range(5)  # Those of TfsnapPlanDataset.


def epoch_key(scope: Scope, reader: NodeDef) -> bytes:
    return bytes(scope.constant(reader, EPOCH_KEY).item())


def depends_on_epoch(scope: Scope, reader: NodeDef) -> bool:
    steps = scope.constant(reader, STEPS)
    return steps is None or any(step.startswith((b"shuffle", b"index")) for step in steps)


def set_epoch_key(scope: Scope, reader: NodeDef, key: str) -> None:
    reader.input[EPOCH_KEY] = scope.add_constant(key.encode(), tf.string)


def seed_shuffles_apart(graph: Graph) -> None:
    """A `global_shuffle` with no seed takes one from its snapshots. Only the first may do so."""
    count = 0
    for reader in graph.readers():
        steps = list(graph.top.constant(reader, STEPS))
        for n, step in enumerate(steps):
            if step in (b"shuffle 0", b"shuffle 1") and (count := count + 1) > 1:
                steps[n] += b" %d" % derive_seed(count)
                reader.input[STEPS] = graph.top.add_constant(steps, tf.string)


def batch_sizes(graph: Graph, node: NodeDef) -> list[int]:
    """Those in a node, if it is one of tfsnap's."""
    if node.op == "TfsnapReadDataset":
        return [
            int(step.split()[1])
            for step in graph.top.constant(node, STEPS)
            if step.startswith(b"batch")
        ]
    if node.op not in PLANS:
        return []
    stages = [stage.split() for stage in graph.top.constant(node, STAGES)]
    in_views = (size for view in graph.nested_in([node]) for size in batch_sizes(graph, view))
    return [*in_views, *(int(words[-6]) for words in stages if words[0] == b"batch")]


def slots(graph: Graph, plan: NodeDef) -> list[str]:
    """As core/stream/passes.h describes them."""
    return [slot.decode() for slot in graph.top.constant(plan, SLOTS)]


def choosing_words(graph: Graph, plan: NodeDef) -> list[list[bytes]]:
    """The stages that choose rows, without the words that may differ between runs or releases."""
    kept = {b"shuffle": slice(2, 5), b"slice": slice(1, 4), b"repeat": slice(1, 2)}
    kept |= dict.fromkeys([b"filter", b"buckets", b"unbatch", b"ignore_errors"], slice(0))
    kept |= dict.fromkeys([b"pack", b"token_batches"], slice(2, 4))
    found = []
    for words in map(bytes.split, graph.top.constant(plan, STAGES)):
        if words[0] in (b"mix", b"mixes"):
            found.append(words[: 3 + int(words[2])])
        elif words[0] in kept:
            found.append([words[0], *words[kept[words[0]]]])
    return found


def _place_of_shared_seeds(words: list[str]) -> int:
    """Their count is there, and they follow it."""
    at = 4
    for _ in range(3):  # The lists before theirs.
        at += 1 + int(words[at])
    return at


def shared_seeds(slot: str) -> list[str]:
    words = slot.split()
    at = _place_of_shared_seeds(words)
    return words[at + 1 : at + 1 + int(words[at])]


def slot_for_host(slot: str, host: int) -> str:
    """A `shuffle` or a map with no seed gets the host's, as the first of its shared seeds."""
    words = slot.split()
    at = _place_of_shared_seeds(words)
    if host and int(words[at]) > 1 and int(words[at + 1]) != tf_private.NO_GLOBAL_SEED:
        words[at + 1] = str(derive_seed(int(words[at + 1]), host))
    return " ".join(words)


def need_begun(scope: Scope, reader: NodeDef) -> None:
    """A snapshot that is missing is then an error, and is not waited for."""
    reader.input[WAITS] = scope.add_constant(scope.constant(reader, WAITS) & False, tf.bool)


def need_final_order(scope: Scope, reader: NodeDef) -> None:
    steps = [*scope.constant(reader, STEPS), b"final"]
    reader.input[STEPS] = scope.add_constant(steps, tf.string)
