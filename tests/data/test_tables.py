import io

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from auditor import InputError, load_config
from auditor.data import sheets
from auditor.data.dataset import load_dataset
from auditor.data.doubts import doubts_about

TABLE = toy.make_table(100).replace({"a": "NA", "b": "None"}).assign(file=lambda x: x.index)
IMAGES = toy.pixels(TABLE)
CONFIG = toy.make_config()


def load(path, **entries):
    data = CONFIG["data"] | {"table": path, "image": "file"} | entries
    return load_dataset(load_config(CONFIG | {"data": data}), images=IMAGES)


CLEAN = load_dataset(load_config(CONFIG), table=TABLE, images=IMAGES)


def as_workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["read me"]}).to_excel(book, sheet_name="About")
        TABLE.assign(mark=TABLE.mark == "yes").to_excel(
            book, sheet_name="Rows", startrow=2, index=False
        )
        book.sheets["Rows"]["A1"] = "Export of labels"


def as_attribute_list(path):
    signed = TABLE.replace({"yes": " 1", "no": "-1"})
    rows = signed[["file", *signed.columns[:-1]]].astype(str).agg(" ".join, axis=1)
    path.write_text("\r\n".join(["100", " ".join(signed.columns[:-1]) + " ", *rows, ""]))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.xlsx", as_workbook),
        (
            "t.parquet",
            TABLE.astype({"tone": "float32", "mark": "category"}).set_index("file").to_parquet,
        ),
        ("list_attr.txt", as_attribute_list),
        ("t.tsv", lambda path: TABLE.to_csv(path, sep="\t")),
    ],
)
def test_each_format_equals_the_clean_table(tmp_path, name, save):
    save(tmp_path / name)
    dataset = load(tmp_path / name)
    assert dataset.digest == CLEAN.digest
    assert list(dataset.audited.columns.hidden.cat.categories) == ["NA", "None"]


def test_a_workbook_gives_the_rows_that_the_user_sees(tmp_path):
    TABLE.astype({"tone": object}).replace({"tone": {TABLE.tone[7]: "dark"}}).to_excel(
        tmp_path / "t.xlsx", startrow=2
    )
    with pytest.raises(InputError, match="row 11, column 'tone'"):
        load(tmp_path / "t.xlsx")


def test_two_sheets_with_the_columns_are_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        TABLE.assign(tone=-TABLE.tone).to_excel(book, sheet_name="Old")
        TABLE.to_excel(book, sheet_name="New")
    with pytest.raises(InputError, match="several sheets: New, Old"):
        load(tmp_path / "t.xlsx")
    assert load(tmp_path / "t.xlsx", sheet="New").digest == CLEAN.digest


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv"])
def test_a_file_that_is_no_table_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=name):
        load(tmp_path / name)


def test_too_many_rows_are_refused_before_they_are_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "_delimited", pytest.fail)
    (tmp_path / "t.csv").write_text("a\n" * 1_000_002)
    with pytest.raises(InputError, match="the limit is 1,000,000"):
        load(tmp_path / "t.csv")


def test_too_many_levels_are_refused(table):
    many = table.assign(hidden=table.index % 101)
    with pytest.raises(InputError, match="101 levels, and the limit is 100"):
        load_dataset(load_config(CONFIG), table=many, images=toy.pixels(table))


def test_a_slip_that_makes_a_level_is_pointed_out():
    slipped = TABLE.assign(hidden=TABLE.hidden.mask(TABLE.index == 9, "None."))
    dataset = load_dataset(load_config(CONFIG), table=slipped, images=IMAGES)
    assert "'None.' in row 9" in next(doubts_about(dataset))


@given(
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    title=st.sampled_from(["", "Labels, as of today\n", "mark and tone\n\n"]),
    answers=st.sampled_from(
        [("yes", "no"), ("TRUE", "False"), ("1", "0"), ("+1", "-1"), ("1.0", "0.0")]
    ),
    quoting=st.sampled_from([0, 1]),
    seed=st.integers(0, 99),
)
def test_any_mix_of_habits_equals_the_clean_table(
    tmp_path_factory, separator, ending, encoding, title, answers, quoting, seed
):
    rng = np.random.default_rng(seed)

    def sloppy(text):
        return " " * rng.integers(2) + rng.choice([text, text.upper()]) + " " * rng.integers(2)

    cells = TABLE.astype(str).replace(dict(zip(("yes", "no"), answers, strict=True)))
    if separator == ";":
        cells["tone"] = cells.tone.str.replace(".", ",")
    cells = cells[rng.permutation(cells.columns)].map(sloppy).rename(columns=sloppy)
    lines = io.StringIO(cells.to_csv(sep=separator, index=False, quoting=quoting)).readlines()
    lines.insert(rng.integers(1, 100), separator * rng.integers(6) + "\n")
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_text(title + "".join(lines), encoding, newline=ending)
    assert load(path).digest == CLEAN.digest


@given(
    st.sets(st.tuples(st.integers(0, 99), st.sampled_from(["tone", "mark", "label"])), max_size=8)
)
def test_every_row_is_used_or_counted(holes):
    cells = TABLE.astype(object)
    for row, column in holes:
        cells.loc[row, column] = None
    dataset = load_dataset(load_config(CONFIG), table=cells, images=IMAGES)
    assert sum(dataset.left_out.values()) == len({row for row, _ in holes})
    assert len(dataset.fitting) + len(dataset.audited) + sum(dataset.left_out.values()) == 100
