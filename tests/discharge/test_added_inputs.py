"""An input that a later release adds is read only by the models whose bundle lists it."""

import math
from collections import namedtuple

import numpy as np
import pytest

from app.errors import InvalidInput
from app.models import STARTER, ModelBundle, locate
from app.safety import Safety
from app.tasks.discharge import DischargeTask
from app.tasks.forecast.adult import features as adult_features
from app.tasks.forecast.inputs import Column
from app.tasks.forecast.nicu import inputs as nicu_inputs
from app.tasks.renal.risk import RiskModel
from app.timeline.clock import DAY
from tests.discharge.hospital import SITE, adult, cohort_of, infant
from tests.discharge.test_models import risks, span, view
from training.bundling import train_bundle
from training.options import Options


def add_inputs(patch):
    """Follows the recipe in docs/architecture.md, for an input that no record has."""
    context, values = adult_features.CONTEXT, adult_features.AdultInputs._context
    new = Column("frailty", "frailty", "Frailty", added=True)
    patch.setattr(adult_features, "CONTEXT", (*context[:9], new, *context[9:]))
    patch.setattr(adult_features.AdultInputs, "_context", lambda *a: (*values(*a), math.nan))
    names, features = nicu_inputs.NicuFeatures._fields, nicu_inputs.nicu_features
    patch.setattr(nicu_inputs, "NicuFeatures", namedtuple("More", [*names, "length"]))
    patch.setattr(nicu_inputs, "nicu_features", lambda *a: (*features(*a), math.nan))
    patch.setitem(nicu_inputs._WORDS, "length", ("length", "cm", "Growth"))


def answers(bundle):
    task = DischargeTask(bundle, SITE, Safety(SITE))
    found = risks(task, [view(task, s(7), span(s(7))[0] + DAY) for s in (adult, infant)])
    assert all(risk.within_days and risk.drivers for risk in found)
    return [(risk.within_days, risk.drivers, risk.missing) for risk in found]


def test_an_older_bundle_answers_as_before_and_can_be_fine_tuned(bundle, tmp_path):
    before = answers(bundle)
    cohort = cohort_of([*map(adult, range(200, 222)), *map(infant, range(200, 220))], tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        add_inputs(patch)
        assert answers(bundle) == before
        options = Options(start_from=bundle)
        newer = train_bundle(cohort, tmp_path / "newer", ["discharge", "nicu"], options)
        assert answers(newer) != before
    assert b'"added_inputs":["length"]' in newer.read("nicu/model.json")
    with pytest.raises(InvalidInput, match="needs a newer Wardcast, for its inputs frailty"):
        answers(newer)


def test_the_renal_model_reads_only_the_features_that_its_bundle_names():
    model, known = RiskModel(ModelBundle(locate(STARTER))), {"age": 80.0, "female": 1.0}
    rows = model.inputs.matrix([known, known | {"frailty": 7.0}])
    np.testing.assert_array_equal(rows[0], rows[1])
