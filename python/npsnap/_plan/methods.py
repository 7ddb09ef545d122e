"""The methods of a dataset that stock does not have: from a user's arguments to the next plan."""

from collections.abc import Callable
from typing import Any

from npsnap._base import arguments
from npsnap._plan import compiler, positions
from npsnap._plan.fusing import as_view, fuse
from npsnap._plan.host import Host
from npsnap._plan.pipeline import BasePipeline
from npsnap._plan.step import Step
from npsnap._plan.steps.pack import LONGEST_ROW, Pack
from npsnap._plan.steps.pooling import PackExamples, TokenBatches
from npsnap._plan.steps.share import Shares
from npsnap._plan.steps.shuffle import GlobalShuffle, ShuffleOfAll

# Gives the plan with its filters evaluated, for the method that it names.
WithPositions = Callable[..., Step]


def at_epoch(plan: Step, epoch: Any) -> Step:
    return compiler.at_epoch(plan, arguments.integer("epoch", epoch, 0, 2**40))


def global_shuffle(
    pipeline: BasePipeline, host: Host, with_positions: WithPositions, seed: Any, reshuffles: Any
) -> Step:
    if compiler.is_endless(pipeline.plan, pipeline.host):
        raise ValueError("`global_shuffle` needs a finite dataset. Call it before `repeat`.")
    if pipeline.share:
        raise positions.in_the_way("`global_shuffle`", pipeline.share)
    plan = with_positions("`global_shuffle`", in_order=False)
    if not (as_view(plan) or host.is_eager):
        raise TypeError("In a tf.function, use `global_shuffle` straight after `load`.")
    kind = GlobalShuffle if as_view(plan) else ShuffleOfAll
    return kind.after(plan, host, arguments.seed(seed), bool(reshuffles))


def split_seed(seed: Any) -> int:
    return arguments.integer("seed", seed, -(2**63), 2**63 - 1)


def pooled(
    kind: type[PackExamples | TokenBatches],
    pipeline: BasePipeline,
    host: Host,
    limit: Any,
    too_long: str,
    padding: Any,
) -> Step:
    name = "length" if kind is PackExamples else "max_tokens"
    limit = arguments.integer(name, limit, 1, LONGEST_ROW)
    if pipeline.share:
        raise positions.in_the_way(f"`{kind.method}`", pipeline.share)
    plan = positions.with_dense_vectors(pipeline.plan, host)
    computed = compiler.compile_fused(fuse(plan), host)[1].computed
    return kind.after(plan, host, limit, too_long, padding, computed)


def pack(with_positions: WithPositions, length: Any) -> Step:
    plan = with_positions("`pack`")
    view = positions.stored_view(plan, "`pack`")
    step = Pack(inputs=(plan,), size=arguments.integer("length", length, 1, LONGEST_ROW))
    step.fuse(view)  # Raises if it cannot come here.
    return step


def host_shard(pipeline: BasePipeline, index: Any, count: Any) -> Step:
    count = arguments.integer("count", count, 1, 2**31 - 1)
    return pipeline.divided(Shares(arguments.integer("index", index, 0, count - 1), 1, count)).plan
