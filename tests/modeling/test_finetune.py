import pytest
import torch
from torch import nn

from training.modeling.finetune import copy_weights


@pytest.mark.parametrize(
    ("drugs", "expected"),
    [(["senna", "apixaban", "heparin"], [2, 0, 1]), (["a", "b", "c"], [0, 0, 0])],
)
def test_a_new_site_inherits_shared_drugs_by_name_and_keeps_its_own_base_rates(drugs, expected):
    model = nn.ParameterDict(
        {"drugs": torch.zeros(3, 1), "hidden": torch.zeros(2), "base_rates": torch.zeros(3)}
    )
    pretrained = {
        "drugs": torch.tensor([[1.0], [2.0]]),
        "hidden": torch.tensor([5.0, 6.0]),
        "base_rates": torch.ones(2),
    }

    copy_weights(
        model,
        pretrained,
        rows={"drugs": drugs},
        pretrained_rows={"drugs": ["heparin", "senna"]},
        skip=lambda key: key == "base_rates",
    )

    assert model["drugs"].flatten().tolist() == expected
    assert model["hidden"].tolist() == [5, 6]
    assert model["base_rates"].tolist() == [0, 0, 0]
