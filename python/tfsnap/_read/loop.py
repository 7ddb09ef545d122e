"""A loop's place in a pipeline. Every kind of iterator is one, and so all have the same state."""

import tensorflow as tf
from absl import logging

from npsnap._base import errors
from npsnap._plan import state as states
from npsnap._plan.pipeline import RestorePolicy, Use
from npsnap._plan.seeds import new_key
from npsnap._plan.state import State
from tfsnap._base import tf_private
from tfsnap._engine.pipeline import Pipeline
from tfsnap._migrations import states as old_states
from tfsnap._native.library import ops
from tfsnap._read.checkpoints import refusal
from tfsnap._read.serialize import Policy


@tf_private.unconverted
class Loop:
    def __init__(self, pipeline: Pipeline, use: Use, policy: Policy | None = None):
        self._pipeline, self._use = pipeline, use.but(loop=use.loop or new_key())
        self._policy = policy or pipeline.options.experimental_external_state_policy or Policy.WARN
        self._has_warned = False

    def _run(self, pipeline: Pipeline, use: Use) -> None:
        """Points the iterator at the pipeline's dataset. After an error it is where it was."""
        raise NotImplementedError

    def check_unsaved_state(self, policy: Policy | None = None) -> None:
        lack, policy = self._pipeline.unsaved_state, policy or self._policy
        if lack and policy == Policy.FAIL:
            raise errors.make(
                errors.FailedPreconditionError,
                f"The iterator cannot be saved under the external state policy FAIL, since {lack} "
                "To save it anyway, use the policy WARN or IGNORE.",
            )
        if lack and policy == Policy.WARN and not self._has_warned:
            self._has_warned = True
            logging.warning("tfsnap: %s", lack)

    def state_as_text(self) -> tf.Tensor:
        with tf.device("CPU:0"):
            return ops.tfsnap_state(self._use.loop)

    def _start_from(self, pipeline: Pipeline, text: str, accept: RestorePolicy) -> str:
        self._run(pipeline, self._use.but(start=text, accept=accept))
        return self.state_as_text().numpy().decode()

    def go_on_from(self, text: str, accept: RestorePolicy | None = None) -> None:
        """By default it accepts what a checkpoint's restore may."""
        if accept is None:
            accept = RestorePolicy.BATCHES if self._use.strict else RestorePolicy.CHANGES
        try:
            self._run(self._pipeline, self._use.but(start=text, accept=accept))
        except tf.errors.FailedPreconditionError as error:
            old_states.resume(self._pipeline, text, accept, self._start_from, error)

    def restore_described(
        self,
        description: str,
        epoch: int,
        steps: int,
        ended: bool,
        accept: RestorePolicy | None = None,
    ) -> None:
        text = old_states.of_distributed(description, epoch, steps, ended)
        if text is None:
            raise refusal(
                "its checkpoint is from `distribute`, which resumes that pipeline by a replay"
            )
        if text:
            self.go_on_from(text, accept)
        else:
            self._run(self._pipeline, self._use.but(least_epoch=epoch))

    def get_state(self) -> State:
        """A small dict that survives JSON. "examples" is the position, counted over all hosts.

        Once the iterator has reported the end of its epoch, the state leads into the next one.
        """
        self.check_unsaved_state()
        return states.from_text(self.state_as_text().numpy().decode())

    def set_state(self, state: State, strict: bool = True) -> None:
        """Goes on from a state, which may be from another batch size or host count.

        Args:
            state: From `get_state`. Add to its "examples" to step over some.
            strict: If false, a mix may have other weights and sources, and a list of snapshots
                may have more at its end, which the next epoch takes in.

        Raises:
            tf.errors.FailedPreconditionError: The state is from other data, or another order.
        """
        self.go_on_from(
            old_states.as_text(state), RestorePolicy.BATCHES if strict else RestorePolicy.CHANGES
        )
        if state.get("ended"):
            self._run(self._pipeline, self._use.but(least_epoch=0))

    state_dict, load_state_dict = get_state, set_state  # As PyTorch's tools call them.
