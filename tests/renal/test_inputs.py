"""A bundle from a later version may name inputs that this one cannot work out."""

import msgspec
import pytest

from app.errors import InvalidInput
from app.models import STARTER, ModelBundle, locate
from app.tasks.renal.risk import RiskInputs, RiskModel


def test_a_new_member_of_a_known_family_is_read_as_absent():
    names = ["age", "newdrug at home", "history of gout", "service is x", "arrived on a Friday"]
    assert RiskInputs(names, [70, 0.1, 0.2, 0.3, 0.1]).unknown == []


@pytest.mark.parametrize(("name", "mean"), [("frailty", 0.4), ("doses in the first day", 12.0)])
def test_a_bundle_with_an_unknown_input_is_refused(monkeypatch, name, mean):
    bundle = ModelBundle(locate(STARTER))
    known = RiskModel(bundle).inputs
    later = msgspec.json.encode(RiskInputs([*known.names, name], [*known.means, mean]))
    monkeypatch.setattr(ModelBundle, "read", lambda *_: later)
    with pytest.raises(InvalidInput, match=f"needs a newer Wardcast, for its inputs {name}"):
        RiskModel(bundle)
