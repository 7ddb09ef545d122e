"""Decides whether a call begins a snapshot, goes on with one, joins its save or replaces it."""

import abc
import json
import secrets
import time
import zlib
from typing import Any, NamedTuple

from npsnap._base import arguments, errors, timing
from npsnap._base.log import logger
from npsnap._commit import overwrite, source_files, staleness, stored_code
from npsnap._commit.caller import Caller
from npsnap._commit.committer import SaveIsRunningError, check_unused, remove_leftovers
from npsnap._commit.job import FinishedJob, SaveJob
from npsnap._commit.pipeline import Pipeline, PlannedSave
from npsnap._commit.thread_job import ThreadJob, running_job
from npsnap._commit.writers import Writers
from npsnap._format import envelope, lease, metadata
from npsnap._format.commit_log import read_log
from npsnap._format.plan import Plan, read_plan
from npsnap._format.skipped import read_by_part
from npsnap._format.snapshot import is_finished, stock_files
from npsnap._fs import files
from npsnap._plan import nests
from npsnap._plan.schema import Schema, width

_OTHER_CODE = "its Python code, or a value that the code reads, has changed"


class Options(NamedTuple):
    compression: str
    spec: bytes
    resume: bool
    overwrite: bool
    max_errors: int
    metadata: bytes | None

    @classmethod
    def of(
        cls, compression: str, spec: bytes, resume: Any, overwrite: Any, max_errors: Any, value: Any
    ) -> "Options":
        """The last four are as the user has given them. `value` is the metadata."""
        return cls(
            compression,
            spec,
            bool(resume),
            bool(overwrite),
            arguments.integer("max_errors", max_errors, 0, 2**62),
            None if value is None else metadata.encode(value),
        )


class OtherPipelineError(Exception):
    """A plan has another fingerprint. The message says what differs, as for a MismatchError."""


class MismatchError(Exception):
    """The snapshot is not this pipeline's. The message completes "Cannot resume, because"."""

    def as_refusal(self, root: str) -> errors.Error:
        return errors.make(
            errors.FailedPreconditionError,
            f"Cannot resume the save to {root}: {self}. Run it as it was, or pass overwrite=True "
            "to replace it, or save to another path.",
        )


def checked(root: str, plan: Plan, pipeline: Pipeline, *, finished: bool, may_replace: bool) -> Any:
    """The pipeline to go on with, unless the snapshot is stale."""
    skipped = max(map(len, read_by_part(root).values()), default=0)
    lenient = pipeline.but(max_errors=skipped and max(skipped, pipeline.max_errors))
    found = staleness.examine(root, plan, lenient, finished=finished, may_replace=may_replace)
    if found.difference:
        raise MismatchError(found.difference)
    return pipeline.but(compares_values=found.compares_values)


class Start(abc.ABC):
    """A subclass plans and runs one kind of pipeline."""

    tensorflow = ""  # As a plan records it.
    detaches = False  # Whether another process is to coordinate.

    def __init__(self, root: str, schema: Schema, options: Options):
        self._root, self._schema, self._options = root, schema, options
        self._for_stock = stock_files(options.spec, options.compression)
        self._checksums = {name: zlib.crc32(data) for name, data in self._for_stock.items()}
        self._found: Plan | None = None
        self._code: list[str] | None = None

    @abc.abstractmethod
    def _plan(self, earlier: Plan | None, *, finished: bool) -> PlannedSave:
        """Plans the save, or again as it was. It may raise OtherPipelineError or MismatchError."""

    def _prepare(self, planned: PlannedSave, pipeline: Any) -> dict[str, bytes]:
        """Raises if the pipeline cannot be saved as asked. Gives its own files for the snapshot."""
        return {}

    @abc.abstractmethod
    def _launch(
        self, plan: Plan, pipeline: Any, contents: dict[str, bytes], new: bool
    ) -> SaveJob: ...

    def _on_thread(
        self, plan: Plan, contents: dict[str, bytes], writers: Writers, new: bool
    ) -> SaveJob:
        root = self._root
        try:
            caller = Caller(root, plan, contents, writers, new=new, joins=self._options.resume)
            return ThreadJob(caller, plan)
        except KeyboardInterrupt:  # It can come between any two steps of taking the lease.
            if not running_job(root, plan):
                lease.release_this_threads(root)
            raise

    def start(self) -> SaveJob:
        try:
            return self._among_others()
        except NotADirectoryError:
            raise errors.make(
                errors.FailedPreconditionError,
                f"Cannot save to {self._root}: a part of that path is a file. Choose another path.",
            ) from None
        except OSError as error:
            raise errors.from_os(error, f"Cannot save to {self._root}.") from error

    def _among_others(self) -> SaveJob:
        """With `resume`, a caller that loses the race to write a plan joins the one that wins."""
        try:
            return self._alone()
        except errors.AlreadyExistsError as error:
            if not self._options.resume:
                raise
            is_replaced = isinstance(error, SaveIsRunningError) and self._options.overwrite
            if is_replaced:
                overwrite.await_deleter(self._root)
            deadline = time.monotonic() + timing.LEASE_EXPIRY * is_replaced
            while self._look() in (None, self._found):
                if time.monotonic() >= deadline:
                    raise
                time.sleep(timing.PART_CHECK)
        return self._alone()

    def _look(self) -> Plan | None:
        return (overwrite.plan_to_replace if self._options.overwrite else read_plan)(self._root)

    def _alone(self) -> SaveJob:
        root, options = self._root, self._options
        if options.overwrite or options.resume:
            self._found = self._look()
        if self._found and options.resume:
            try:
                return self._go_on(self._found)
            except MismatchError as mismatch:
                if not options.overwrite:
                    raise mismatch.as_refusal(root) from None
                logger.warning("tfsnap replaces %s, since %s.", root, mismatch)
        replaces = options.overwrite and overwrite.has_snapshot(root)
        if not replaces:
            check_unused(root)
        planned = self._plan(None, finished=False)
        plan = Plan(
            secrets.token_bytes(16),
            options.compression,
            width(self._schema),
            planned.choices,
            planned.fingerprint,
            planned.elements,
            self._checksums,
            nests.namedtuple_homes(self._schema),
            self.tensorflow,
        )
        return self._run(
            plan,
            planned,
            planned.pipeline,
            self._code_of(planned.pipeline),
            new=True,
            replaces=replaces,
        )

    def _code_of(self, pipeline: Pipeline) -> list[str]:
        """It is taken once, before a sample can run the functions and change what they capture."""
        if self._code is None:
            self._code = pipeline.code()
        return self._code

    def _plan_again(self, plan: Plan, *, finished: bool) -> PlannedSave | None:
        """Gives None for a finished snapshot that cannot be compared with the pipeline."""
        root, options = self._root, self._options
        if not finished:
            plan.check_understood(root)
        try:
            planned = self._plan(plan, finished=finished)
        except OtherPipelineError as error:
            if plan.tensorflow == self.tensorflow:
                raise MismatchError(str(error)) from None
            maker = f"under TensorFlow {plan.tensorflow}" if plan.tensorflow else "by npsnap"
            # Only a graph can be the same pipeline as another graph.
            if not (finished and plan.tensorflow and self.tensorflow):
                raise MismatchError(f"it was begun {maker}") from None
            logger.warning("%s is from another TensorFlow, so its pipeline is not compared.", root)
            return None
        if plan.compression != options.compression:
            raise MismatchError(f"it was begun with the compression {plan.compression or None}")
        if plan.checksums != self._checksums:
            raise MismatchError("it was begun with elements of another structure")
        return planned

    def _go_on(self, plan: Plan) -> SaveJob:
        root, options = self._root, self._options
        finished = is_finished(root)
        with overwrite.unless_replaced(root, plan):
            planned = self._plan_again(plan, finished=finished)
            if not planned:
                return FinishedJob(root, plan)
            job, pipeline = running_job(root, plan), planned.pipeline
            shares_state = bool(job) and not finished and not pipeline.is_cut
            has_other_code = stored_code.differs(root, self._code_of(pipeline))
            has_rows = has_other_code and any(commit.elements for commit in read_log(root, plan))
            # With no lease, nobody is about to commit what the other code has made.
            is_stale = has_other_code and (has_rows or lease.read_lease(root) is not None)
            # A job that calls Python in this process may itself have changed the closure.
            is_in_doubt = shares_state and pipeline.calls_python_here
            if has_other_code and options.overwrite and not is_in_doubt:
                raise MismatchError(_OTHER_CODE)
            if is_stale and self._has_other_metadata():
                raise MismatchError(f"{_OTHER_CODE}, so the new metadata may not fit its rows")
            if not shares_state:
                pipeline = pipeline.but(max_errors=options.max_errors)
                pipeline = checked(
                    root, plan, pipeline, finished=finished, may_replace=options.overwrite
                )
        if has_rows and not is_in_doubt:
            logger.warning(
                "The pipeline's items, or its Python code or closure, have changed since %s was "
                "begun. No sample has shown other elements, so the stored ones are kept. To "
                "compute them anew, pass overwrite=True too.",
                root,
            )
        self._update_metadata()
        if finished:
            remove_leftovers(root)
            return FinishedJob(root, plan)
        if job and not self.detaches:
            if job.max_errors != options.max_errors:
                logger.warning(
                    "The running save to %s keeps its max_errors=%d. To change that, cancel its "
                    "job first.",
                    root,
                    job.max_errors,
                )
            return job
        code = stored_code.MIXED if is_stale else self._code_of(pipeline) if has_other_code else []
        return self._run(plan, planned, pipeline, code, new=False, replaces=False)

    def _has_other_metadata(self) -> bool:
        given = self._options.metadata
        if given is None:
            return False
        value = json.loads(envelope.unwrap(given, b"MD", metadata.FILE))
        return bool(value != metadata.read_metadata(self._root))

    def _update_metadata(self) -> None:
        path, given = f"{self._root}/{metadata.FILE}", self._options.metadata
        if given is not None and (stored := files.read(path)) != given:
            if stored is not None:
                logger.warning(
                    "tfsnap replaces the metadata of %s, and keeps its data.", self._root
                )
            files.replace(path, given)

    def _run(
        self,
        plan: Plan,
        planned: PlannedSave,
        pipeline: Pipeline,
        code: list[str],
        *,
        new: bool,
        replaces: bool,
    ) -> SaveJob:
        """`code` is what to record of the functions, if anything."""
        root, options = self._root, self._options
        pipeline = pipeline.but(max_errors=options.max_errors)
        if pipeline.reads_from(root):
            raise ValueError(
                f"Cannot save a dataset onto its own source, {root}. Choose another path."
            )
        contents = self._prepare(planned, pipeline)
        contents["tfsnap/sources"] = source_files.encode(source_files.stamp(pipeline))
        if options.metadata:
            contents[metadata.FILE] = options.metadata
        if code:
            contents[stored_code.FILE] = stored_code.encode(code)
        contents |= self._for_stock

        if replaces:  # Only now, when nothing is left that could refuse the new save.
            if self._found and (job := running_job(root, self._found)):
                job.cancel()
            overwrite.delete_snapshot(root, self._found)
        return self._launch(plan, pipeline, contents, new)
