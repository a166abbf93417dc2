"""A model file that was edited by hand must be refused, not used."""

import json

import pytest

from nomogram import ModelError, load_model, model_file

DAMAGE = {
    "one number for each feature": lambda x: x["signatures"]["ecorad"]["means"].pop(),
    "the term height is unknown": lambda x: x["submodels"][1]["terms"].append("height"),
    "one coefficient and centre for each term": lambda x: x["submodels"][0]["fit"]["centre"].pop(),
    "cannot be negative or fall": lambda x: x["submodels"][0]["fit"]["hazards"].reverse(),
    "same number of bootstrap rounds": lambda x: x["submodels"][2]["resampled"].pop(),
    "the clinical terms alone": lambda x: x["submodels"].reverse(),
    "a signature that is not there": lambda x: x["signatures"].clear(),
    "model format 99": lambda x: x.update(format=99),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_model_whose_parts_disagree_is_refused_by_name(tmp_path, cause):
    content = json.loads(model_file.BUNDLED.read_bytes())
    DAMAGE[cause](content)
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(ModelError, match=rf"model\.json: .*{cause}"):
        load_model(tmp_path / "model.json")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "model.json").open("wb") as file:
        file.truncate(model_file.MOST_BYTES + 1)
    with pytest.raises(ModelError, match="larger than 256 MiB"):
        load_model(tmp_path / "model.json")
