"""Refuses to be read through other libraries' loaders where those would lose or repeat rows."""

import os
import sys

from npsnap._base.callers import calls_from
from npsnap._plan.pipeline import BasePipeline
from npsnap._plan.steps import Filter, Subsequence
from npsnap._plan.steps.share import Share
from npsnap._plan.steps.subsets import Select, Split


def _check_not_shared_again(pipeline: BasePipeline) -> None:
    is_share = pipeline.share and pipeline.share.shares.total > 1
    if is_share and any(calls_from("accelerate.data_loader")):
        raise ValueError(
            "This dataset is a host's share, and accelerate is sharing it out again, which would "
            "lose the other hosts' rows. Leave `host_shard` and the DataLoader out, and use "
            "`npsnap.torch.Loader(batches)`, or for a Trainer `npsnap.huggingface.TrainerMixin`."
        )


def _check_not_in_each_worker(pipeline: BasePipeline) -> None:
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    if not (data and worker and worker.num_workers > 1):
        return
    # What a worker has opened or divided by itself is taken to be its own part.
    dividing = Share | Subsequence | Select | Split | Filter
    steps = (s for s in pipeline.plan.walk() if not s.inputs or isinstance(s, dividing))
    is_own = any(step.made_in == os.getpid() for step in steps)
    if isinstance(worker.dataset, data.IterableDataset) and not is_own:
        raise ValueError(
            f"Each of the DataLoader's {worker.num_workers} workers would read this whole dataset, "
            "so every row would come that often. Leave the DataLoader out, and use "
            "`npsnap.torch.Loader(batches)`, which reads ahead on all cores by itself."
        )


def check_reader(pipeline: BasePipeline) -> None:
    """For the start of an iterator."""
    if "torch" in sys.modules:
        _check_not_shared_again(pipeline)
        _check_not_in_each_worker(pipeline)
