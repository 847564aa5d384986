import pytest
import toy

from auditor import InputError, load_config


def test_paths_are_relative_to_the_file(tmp_path):
    path = toy.write_config(tmp_path)
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    config = load_config(path)
    assert (config.folder, config.data.table) == (tmp_path, tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("table =", "tabel =", "data: unknown key 'tabel'. Did you mean 'table'?"),
        ("[[test]]", "[[tests]]", "Did you mean 'test'?"),
        ('"continuous"', '"number"', "attributes.tone.kind is 'number'"),
        ('"categorical"', '"ordinal"', "Add levels"),
        ('["label"]', '["lable"]', "Did you mean 'label'?"),
        ('positive = "yes"', 'positive = "maybe"', "not in classes"),
        ('positive = "yes"', "", "model.positive is missing"),
        ("set = { mark", "set = { marks", "Did you mean 'mark'?"),
        ('name = "marked"', 'name = "marked"\ntolerance = 5', "test[1].tolerance is 5"),
        ('name = "marked"', 'name = "marked"\naccepted = "why"', "every test is accepted"),
        (
            'name = "marked"',
            'name = "marked"\nwhere = { tone = { mni = 1 } }',
            "Did you mean 'min'?",
        ),
        ('split = "split"', "hold_label = false", "keeps the label out of the graph"),
        ("effort = 0.17", "effort = ", "line 20"),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, old, new, message):
    path = toy.write_config(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError) as error:
        load_config(path)
    assert str(path) in str(error.value)
    assert message in str(error.value)
