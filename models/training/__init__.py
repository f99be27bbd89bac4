"""Training. Needs the `train` extra."""

from pointops.models.training.session import train_run

__all__ = ["train_run"]
