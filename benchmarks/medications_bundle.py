"""A bundle whose medications model has the paper's size and random weights, to time serving.

python -m benchmarks.medications_bundle OUT [--like BUNDLE]
"""

import argparse
import shutil
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from app.models import STARTER, ModelBundle, locate
from app.site import Site
from app.site.profile import DataOrigin
from app.tasks.medications.ranker import TASK, read_description
from app.tasks.medications.vocabulary import MedicationsVocabulary
from app.terminology.drugs.drug import ingredients_in
from training.bundling import TrainedModels, install
from training.modeling import seeded
from training.tasks.medications.export import LogitScaling, write_model
from training.tasks.medications.fitting import PAPER_SHAPE
from training.tasks.medications.model import EmbeddingFactors, MedicationsNetwork
from training.tasks.medications.vocabulary import MOST_DRUGS

_ROUTES = ("oral", "injection", "rectal", "topical", "transdermal", "inhalation", "nasal")
_UNTRAINED = DataOrigin(name="Random weights, for timing only", demonstration=True)


def paper_scale_bundle(like: ModelBundle, out: Path) -> ModelBundle:
    """`like`, with 990 drugs and 512 units for medications. Its other tasks are as they were."""
    vocabulary = _widened(read_description(like).vocabulary)
    with seeded(0):
        network = MedicationsNetwork(
            EmbeddingFactors.of(vocabulary, Site(like.manifest.site).lexicon), PAPER_SHAPE
        )
    details = {"drugs": len(vocabulary.drugs), "lstm_units": PAPER_SHAPE.units}
    untrained = like.manifest.tasks[TASK].model_copy(
        update={"data": _UNTRAINED, "patients": 0, "metrics": {}, "details": details}
    )
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in like.manifest.tasks.keys() - {TASK}:
            shutil.copytree(like.folder / name, folder / name)
        (folder / TASK).mkdir()
        write_model(network, vocabulary, LogitScaling(intercept=-5), folder / TASK)
        models = TrainedModels(folder, like.manifest.tasks | {TASK: untrained})
        return install(models, out, like.manifest.site)


def _widened(vocabulary: MedicationsVocabulary) -> MedicationsVocabulary:
    """Adds the same ingredients by other routes, so that the safety screen has its real work."""
    names = sorted(set(map(ingredients_in, vocabulary.drugs)))
    others = (f"{name}|{route}" for route, name in product(_ROUTES, names))
    drugs = list(dict.fromkeys([*vocabulary.drugs, *others]))[:MOST_DRUGS]
    return msgspec.structs.replace(vocabulary, drugs=tuple(sorted(drugs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--like", default=STARTER, help="the bundle to take the vocabulary from")
    options = parser.parse_args()
    bundle = paper_scale_bundle(ModelBundle(locate(options.like)), options.out)
    print(bundle.manifest.tasks[TASK].details)


if __name__ == "__main__":
    main()
