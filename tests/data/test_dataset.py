import shutil

import numpy as np
import pandas as pd
import pytest
import toy

from auditor import InputError, load_config
from auditor.config import Test as Question
from auditor.data.dataset import load_dataset
from auditor.data.questions import matches, resolve_test


@pytest.fixture
def small(tmp_path, table):
    toy.write_folder(tmp_path, table.head(100))
    return tmp_path


def load(folder):
    return load_dataset(load_config(folder / "biased.toml"))


def rewrite(folder, change):
    path = folder / "labels.csv"
    path.write_bytes(change(path.read_text()).encode())


def in_memory(table, **changes):
    config = load_config(toy.make_config(**changes))
    return load_dataset(config, table=table, images=np.zeros((len(table), 8, 8), np.uint8))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace("0.", "0,").replace("0,png", "0.png"),
        lambda text: text.replace(",", "\t"),
        lambda text: "Export of labels\n\n" + text.replace("\n", "\n,,,,,\n", 3),
        lambda text: text.replace("mark,", " Mark ,").replace("yes,", " YES ,", 9),
        lambda text: text.replace("yes,", "1,").replace("no,", "-1,"),
        lambda text: text.replace("yes,", "true,", 9),
        lambda text: text.replace(".png", ""),
        lambda text: text + "Total,,1.5,,,\n",
    ],
)
def test_a_table_as_people_save_it_equals_the_clean_one(small, change):
    clean = load(small).digest
    rewrite(small, change)
    assert load(small).digest == clean


def test_a_zip_equals_its_folder(small):
    clean = load(small)
    shutil.make_archive(small / "packed", "zip", small, "images")
    config = small / "biased.toml"
    config.write_text(config.read_text().replace('"images"', '"packed.zip"'))
    assert load(small).digest == clean.digest
    assert load(small).audited.images.equal(clean.audited.images)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("tone", "dark", "row 5, column 'tone': 'dark' is not a number"),
        ("tone", "1,234", "two different numbers"),
        ("mark", "maybe", "row 5, column 'mark': 'maybe' is one of 3 values"),
        ("split", "holdout", "'holdout' is not a split"),
        ("file", "gone.png", "row 5, column 'file': 'gone.png' is not in"),
        ("file", "../labels.csv", "is not in"),
        ("file", "person-0.png", "listed more than once"),
    ],
)
def test_a_bad_cell_is_named(small, column, value, message):
    cells = pd.read_csv(small / "labels.csv", dtype=str)
    cells.loc[3, column] = value
    cells.to_csv(small / "labels.csv", index=False)
    with pytest.raises(InputError, match=message):
        load(small)


def test_empty_cells_are_counted_and_na_is_a_name(table):
    changed = table.assign(
        hidden=table.hidden.replace("a", "NA"), tone=table.tone.mask(table.index < 7)
    )
    dataset = in_memory(changed)
    assert dataset.left_out == {"no value for tone": 7}
    assert list(dataset.audited.columns.hidden.cat.categories) == ["b", "NA"]


@pytest.mark.parametrize("split", [{}, {"split": "split"}])
def test_no_subject_is_on_both_sides(table, split):
    people = table.assign(person=table.index // 2)
    dataset = in_memory(people, data={"label": "label", "subject": "person", **split})
    fitting, audited = (
        set(people.person[side.columns.index]) for side in (dataset.fitting, dataset.audited)
    )
    assert audited
    assert not fitting & audited
    assert len(dataset.fitting) + len(dataset.audited) + sum(dataset.left_out.values()) == len(
        table
    )


def test_a_cycle_is_refused_by_name(table):
    attributes = {
        "mark": {"kind": "binary", "parents": "tone"},
        "tone": {"kind": "continuous", "parents": "mark"},
    }
    with pytest.raises(InputError, match="mark -> tone -> mark"):
        in_memory(table, attributes=attributes)


def test_where_follows_the_order_of_ordinal_levels(table):
    sizes = table.assign(size=np.resize(["small", "large", "medium"], len(table)))
    attributes = {
        "mark": {"kind": "binary"},
        "size": {"kind": "ordinal", "levels": ["small", "medium", "large"]},
    }
    dataset = in_memory(sizes, attributes=attributes)
    question = Question(
        name="up", shift={"size": 1}, where={"size": {"max": "Medium"}, "mark": True}
    )
    rows = dataset.audited.columns
    kept = rows[matches(resolve_test(question, rows), rows)]
    assert (set(kept["size"]), set(kept.mark)) == ({"small", "medium"}, {"yes"})


def test_a_stray_quote_cannot_swallow_rows(small):
    rewrite(small, lambda text: text.replace("person-70.png", '"person-70.png'))
    with pytest.raises(InputError, match="row 72: a quoted cell"):
        load(small)


def test_minus_one_is_not_taken_for_zero_beside_it(table):
    marks = table.assign(mark=np.resize([0, 1, -1], len(table)))
    with pytest.raises(InputError, match="'-1' and '0' are not both"):
        in_memory(marks, attributes={"mark": {"kind": "binary", "levels": [0, 1]}})
