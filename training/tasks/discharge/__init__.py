"""Training and evaluating the discharge models."""

from training.tasks.discharge.adult.trainer import AdultTrainer
from training.tasks.discharge.nicu.trainer import NicuTrainer
from training.tasks.trainer import Trainer

TRAINERS: dict[str, Trainer] = {"discharge": AdultTrainer(), "nicu": NicuTrainer()}
