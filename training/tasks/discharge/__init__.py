"""Training and evaluating the discharge models."""

from training.tasks.discharge.trainer import AdultDischargeTrainer, NicuTrainer
from training.tasks.trainer import Trainer

TRAINERS: dict[str, Trainer] = {"discharge": AdultDischargeTrainer(), "nicu": NicuTrainer()}
