import pytest
import tomlkit
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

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


def test_every_mistake_is_named_at_once():
    entries = toy.make_config(data={"tabel": "a", "imgaes": "b"}, seed=-1)
    entries["model"] |= {"positive": "maybe", "path": "m.onnx", "hub": "a/b"}
    with pytest.raises(InputError) as error:
        load_config(entries)
    assert len(error.value.problems) == 5


def test_too_many_attributes_are_refused():
    with pytest.raises(InputError, match="the limit is 100"):
        load_config({"attributes": {f"a{n}": {"kind": "binary"} for n in range(101)}})


ANYTHING = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


def places(entries):
    for key, value in entries.items() if isinstance(entries, dict) else enumerate(entries):
        yield entries, key
        if isinstance(value, dict | list):
            yield from places(value)


@settings(max_examples=300)
@given(st.data(), ANYTHING)
def test_any_value_anywhere_is_taken_or_refused_in_words(data, value):
    entries = toy.make_config({"name": "t", "shift": {"tone": 1}, "where": {"tone": {"min": 0}}})
    entries["model"] |= {"size": [8, 8], "head": 0, "mean": 0.5, "path": "m.onnx"}
    holder, key = data.draw(st.sampled_from(list(places(entries))))
    holder[key] = value
    problems = ()
    try:
        assert load_config(entries).attributes
    except InputError as error:
        problems = error.problems
    assert all(each.startswith("The configuration: ") for each in problems)


@given(
    st.text(min_size=1).filter(lambda name: name == name.strip() != "label"), st.floats(0.01, 0.9)
)
def test_a_file_and_a_dict_of_the_same_entries_agree(tmp_path_factory, name, tolerance):
    test = {"name": name, "set": {name: "yes"}, "tolerance": tolerance}
    entries = toy.make_config(test, attributes={name: {"kind": "binary"}})
    path = tmp_path_factory.mktemp("config") / "audit.toml"
    path.write_bytes(tomlkit.dumps(entries).replace("\\e", "\\u001b").encode())
    assert load_config(path).model_dump() == load_config(entries).model_dump()
