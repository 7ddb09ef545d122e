"""For the trainers and the models of Hugging Face's Transformers and TRL."""

from npsnap._trainers.model_inputs import model_inputs
from npsnap._trainers.trainer_mixin import TrainerMixin

__all__ = ["TrainerMixin", "model_inputs"]
