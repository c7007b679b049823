import pandas as pd
import pytest

from htefs_core import InputError
from htefs_plugins.tables.encoding.declarations import validate_descriptions
from htefs_plugins.tables.readers.codebook import read_codebook

EXPECTED = {"age": "Age, in years", "wt82": "Weight in 1982", "pay": "Pay in €"}
BODY = 'age,"Age, in years"\nwt82,Weight in 1982\npay,Pay in €\n'


@pytest.mark.parametrize(
    "content",
    [
        BODY.encode(),
        BODY.replace('"', "").encode("cp1252"),
        ("Our codebook\n\nVariable name,Description\n" + BODY + "blank,\n,\n").encode("utf-8-sig"),
        *(
            "".join(f"{name}{separator}{text}\r\n" for name, text in EXPECTED.items()).encode()
            for separator in (";", ": ", " = ")
        ),
        "".join(f"{name}\t{text}\n" for name, text in EXPECTED.items()).encode("utf-16"),
        "".join(f"{text};{name}\n" for name, text in EXPECTED.items()).encode(),
        "".join(
            f"{name};baseline;{text}\n" for name, text in {"Variable / Field Name": "Field Label", **EXPECTED}.items()
        ).encode(),
    ],
)
def test_reads_common_codebook_layouts(tmp_path, content):
    (tmp_path / "book.csv").write_bytes(content)
    assert read_codebook(tmp_path / "book.csv") == EXPECTED


@pytest.mark.parametrize("header", [False, True])
def test_reads_codebook_from_workbook(tmp_path, header):
    pd.Series(EXPECTED, name="label").rename_axis("column").to_excel(tmp_path / "book.xlsx", header=header)
    assert read_codebook(tmp_path / "book.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\n", "describes no column"),
        ("a,b,c\nd,e,f\n", "has 3 columns"),
        ("a,One thing\na,Two things\n", "'a' twice"),
    ],
)
def test_rejects_invalid_codebook(tmp_path, content, message):
    (tmp_path / "book.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_codebook(tmp_path / "book.csv")


def test_a_description_finds_its_column_whatever_the_case():
    assert validate_descriptions({"BIRTH WEIGHT": "In grams"}, ["birth_weight"])["birth_weight"] == "In grams"


@pytest.mark.parametrize(
    ("name", "content"), [("a.json", '{"a": "A", "b": "B", "c": "C", "d": "D"}'), ("a.csv", "a,b,c,d\nA,B,C,D")]
)
def test_reads_json_and_transposed_codebooks(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_codebook(tmp_path / name) == dict(zip("abcd", "ABCD", strict=True))


def test_a_stata_file_is_a_codebook_or_has_one(tmp_path):
    pd.DataFrame(EXPECTED.items(), columns=["variable", "description"]).to_stata(tmp_path / "a.dta", version=118)
    study = pd.DataFrame(dict.fromkeys(EXPECTED, (1, 2)))
    study.to_stata(tmp_path / "b.dta", version=118, variable_labels=EXPECTED)
    assert read_codebook(tmp_path / "a.dta") == read_codebook(tmp_path / "b.dta") == EXPECTED
