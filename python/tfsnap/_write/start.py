"""Starts the save of a tf.data pipeline."""

import tensorflow as tf
from absl import logging

from npsnap._commit import source_files
from npsnap._commit.committer import Committer, SaveIsRunningError
from npsnap._commit.job import FinishedJob, SaveJob
from npsnap._commit.pipeline import PlannedSave
from npsnap._commit.start import MismatchError, Options, OtherPipelineError, Start
from npsnap._format.plan import Plan
from npsnap._format.snapshot import is_finished
from npsnap._fs import files
from tfsnap._base import specs, tf_private
from tfsnap._fs import schemes
from tfsnap._graph.graph import Graph
from tfsnap._write import differences, graph_inputs, planner, service
from tfsnap._write.detached_job import DetachedJob
from tfsnap._write.kernel_writers import KernelWriters
from tfsnap._write.pipeline import WritePipeline

_STORED_PIPELINE_BYTES = 16 << 20
_PIPELINE_FILE = "tfsnap/pipeline"


class GraphStart(Start):
    tensorflow = tf.__version__

    def __init__(
        self,
        dataset: tf.data.Dataset,
        root: str,
        options: Options,
        address: str | None,
        detach: bool,
    ):
        super().__init__(root, specs.as_schema(dataset.element_spec), options)
        self._dataset, self._address, self.detaches = dataset, address, detach
        schemes.provide("s3")  # For what the pipeline reads.

    def _plan(self, earlier: Plan | None, *, finished: bool) -> PlannedSave:
        address = None if finished else self._address
        workers = service.count_workers(address, service.REACH_S) if address else 0
        try:
            return planner.plan(self._dataset, workers, earlier)
        except planner.UnsafePlanError:
            raise MismatchError(
                "it was begun by an earlier tfsnap, which could lose rows of the shuffled datasets "
                "in this pipeline's elements, and so must be saved anew"
            ) from None
        except planner.DifferentPipelineError as error:
            listed = graph_inputs.listed_files(Graph.of(tf_private.variant_of(self._dataset)))
            causes = (
                source_files.what_differs(self._root, listed),
                differences.describe(self._root, error.steps),
            )
            raise OtherPipelineError("; ".join(filter(None, causes))) from None

    def _prepare(self, planned: PlannedSave, pipeline: WritePipeline) -> dict[str, bytes]:
        if pipeline.max_errors:
            _ = pipeline.resolved  # Which refuses a pipeline that cannot leave inputs out.
        why_local = pipeline.why_local()
        if why_local and self.detaches:
            raise ValueError(f"The save cannot be detached, since {why_local}. Leave `detach` out.")
        if why_local and self._address:
            logging.warning(
                "tfsnap runs this pipeline here and not on workers, since %s.", why_local
            )
            self._address = None
        if self._address or self.detaches:
            pipeline.check_size(spilling=not self.detaches)
        contents = {differences.FILE: differences.encode(planned.steps)}
        if self.detaches or (not why_local and pipeline.size() <= _STORED_PIPELINE_BYTES):
            contents[_PIPELINE_FILE] = pipeline.encode()
        return contents

    def _launch(
        self, plan: Plan, pipeline: WritePipeline, contents: dict[str, bytes], new: bool
    ) -> SaveJob:
        root = self._root
        if not self.detaches:
            writers = KernelWriters(pipeline, self._address, self._dataset)
            return self._on_thread(plan, contents, writers, new)
        try:
            Committer(root, plan, contents, new=new).close(None)
        except SaveIsRunningError:
            if not self._options.resume:
                raise
            if is_finished(root):
                return FinishedJob(root, plan)
            if not files.has_file(
                f"{root}/{_PIPELINE_FILE}"
            ):  # The detached process may take over.
                files.replace(f"{root}/{_PIPELINE_FILE}", contents[_PIPELINE_FILE])
        return DetachedJob(root, plan, self._address)
