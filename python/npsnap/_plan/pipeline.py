"""A plan with its program, and the ways in which it is iterated."""

import dataclasses
import enum
import functools
from typing import Any, TypeVar

from npsnap._base.log import logger
from npsnap._plan import compiler, indexing_files
from npsnap._plan.builder import Program
from npsnap._plan.fusing import as_view
from npsnap._plan.host import Host
from npsnap._plan.split_warning import check_pieces, pieces_that_sharing_moves
from npsnap._plan.step import UNKNOWN, Step
from npsnap._plan.steps import Shuffle
from npsnap._plan.steps.listed import Listed
from npsnap._plan.steps.merging import Sample
from npsnap._plan.steps.read import Read
from npsnap._plan.steps.share import Share, Shares
from npsnap._plan.steps.shuffle import GlobalShuffle

_P = TypeVar("_P", bound="BasePipeline")


class RestorePolicy(enum.IntEnum):
    """What a restore accepts, as RestorePolicy in core/view/checkpoint.h."""

    EXACT = 0
    BATCHES = 1
    CHANGES = 2


@dataclasses.dataclass(frozen=True)
class Use:
    """How a plan is iterated. ops/stream_ops.cc and core/stream/program.h have the fields."""

    audience: str = ""  # Plain iteration has none, and so no looks.
    shared: bool = False
    least_epoch: int = 0
    reports_back: bool = False
    loop: str = ""
    strict: bool = True
    start: str = ""
    accept: RestorePolicy = RestorePolicy.EXACT
    is_timed: bool = False

    def but(self, **changes: Any) -> "Use":
        return dataclasses.replace(self, **changes)


class BasePipeline:
    """Each host adds the way to run it."""

    def __init__(self, plan: Step, host: Host):
        self.plan, self.host = plan, host
        self.share = compiler.share_in(plan)
        self._length = UNKNOWN

    @functools.cached_property
    def program(self) -> Program:
        return compiler.compile_plan(self.plan, self.host)

    def length(self) -> int:
        """Once it is known, it stays."""
        if self._length == UNKNOWN:
            self._length = compiler.length_of(self.plan, self.host)
        return self._length

    def length_by_indexes(self) -> int:
        """The same, but that it builds the indexes of TFRecord files if that makes it known."""
        length = self.length()
        return (
            indexing_files.length_by_indexes(self.plan, self.host) if length == UNKNOWN else length
        )

    def use(self, audience: str = "") -> Use:
        """A share has one count, whichever iterator reads it."""
        if not self.share:
            return Use(audience)
        return Use("share-{}-{}-{}".format(*self.share.shares), shared=True)

    def divided(self: _P, shares: Shares) -> _P:
        if self.share:
            raise ValueError("The dataset is a host's share already; it would be sharded twice.")
        if not self.plan.batch_levels:
            raise ValueError("Batch the dataset, by the global batch size, before sharing it out.")
        return self.with_plan(Share(inputs=(self.plan,), shares=shares, dataset=self.plan))

    def with_plan(self: _P, plan: Step) -> _P:
        raise NotImplementedError

    @property
    def _as_given(self) -> Step:
        """The plan, or that which was shared."""
        return self.share.dataset if self.share else self.plan

    def warn_of_sharing(self) -> None:
        shuffles = (
            step.counter
            for step in self.plan.walk()
            if isinstance(step, Shuffle | GlobalShuffle | Sample)
        )
        ignoring = [
            each.key
            for each in shuffles
            if each and each.is_unseeded and each.global_seed is not None
        ]
        if not all(hasattr(key, "has_warned") for key in ignoring):
            logger.warning(
                "tfsnap: a shuffle with no seed ignores `tf.random.set_seed` when hosts share the "
                "dataset, since they must agree on its order. To choose that order, pass `seed=`."
            )
        for key in ignoring:
            vars(key)["has_warned"] = True
        check_pieces(self._as_given, shared=True)
        if any(pieces_that_sharing_moves(self._as_given)):
            logger.warning(
                "tfsnap: this dataset is a piece of a fixed shuffle that has another order when "
                "hosts share it. So it overlaps the pieces that any program reads without sharing "
                "them, such as the validation data. Divide the rows with `split`."
            )
        if self.program.repeated:
            logger.warning(
                "tfsnap: every host computes every row of %s, and not only its own. That is so for "
                "a map after `batch` that may mix the rows, and for one whose results a filter, a "
                "packer, a padded width or ignore_errors needs. Move the map before `batch` and "
                "after those steps, or after `host_shard` to give it only the host's rows, or do "
                "it when you save the snapshot.",
                " and ".join(self.program.repeated),
            )

    @functools.cached_property
    def is_stored(self) -> bool:
        """Whether its elements are a view's, with no function applied."""
        fused = as_view(self.plan)
        return bool(fused and not fused.has_maps)

    @property
    def counts_epochs(self) -> bool:
        return any(step.counter for step in self.plan.walk())

    @property
    def paths(self) -> list[str]:
        """Of its snapshots, each once. A path that is a symbolic tensor is left out."""
        reads = (step for step in self.plan.walk() if isinstance(step, Read))
        paths = (at.path for read in reads for at in read.view.locations if not at.record_files)
        return list(dict.fromkeys(path for path in paths if isinstance(path, str)))

    @property
    def record_files(self) -> list[str]:
        """The TFRecord files that it is known to read, each once."""
        steps = (step for step in self.plan.walk() if isinstance(step, Read | Listed))
        return list(dict.fromkeys(name for step in steps for name in step.record_files))

    def counting(self, use: Use) -> tuple[int, bool]:
        """After how many elements an iterator's epoch counts, and whether it does at its end."""
        return compiler.when_epochs_count(self.plan, self.host) if use.audience else (2, True)

    def check_pieces(self, use: Use) -> None:
        check_pieces(self._as_given, shared=use.shared)
