import gzip
import pickle
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import gpu_gbm as lgb
from gpu_gbm import InputError

QUIET = {"verbosity": -1, "min_data_in_leaf": 5, "min_data_per_group": 5, "num_leaves": 7}
ROWS = 240
random = np.random.default_rng(0)
SIZE = random.normal(size=ROWS).round(2) * 1000
RATE = np.where(random.random(ROWS) < 0.1, np.nan, random.random(ROWS).round(3))
CODE = random.choice(["007", "7", "NA", "x y", "a", "b"], ROWS)
Y = (SIZE / 1000 + np.nan_to_num(RATE) + (CODE == "007") - 2 * (CODE == "NA")).round(2)
TABLE = pa.table({"y": Y, "size": SIZE, "rate": RATE, "code": CODE})
X = random.normal(size=(ROWS, 4)).round(3) * (random.random((ROWS, 4)) < 0.7)


def as_text(delimiter=",", missing="", mark="."):
    def cell(value):
        if isinstance(value, str):
            return value
        return missing if np.isnan(value) else repr(value).replace(".", mark)

    rows = [TABLE.column_names, *(map(cell, row.values()) for row in TABLE.to_pylist())]
    return "".join(delimiter.join(row) + "\n" for row in rows)


CLEAN = as_text()


def fit(dataset, **params):
    return lgb.train(QUIET | params, dataset, 8)


def trees(booster):
    return booster.model_to_string().partition("\nparameters:")[0]


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture(scope="module")
def model():
    return fit(lgb.Dataset(TABLE.drop_columns("y"), Y))


FORMS = {
    "clean": CLEAN,
    "tabs": as_text("\t"),
    "bars": as_text("|"),
    "semicolons and decimal commas": as_text(";", mark=","),
    "spaces after commas": as_text(", "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n", 3),
    "title": "Survey, 2024\n\n" + CLEAN,
    "padded title": "Survey,,,\n,,,\n" + CLEAN,
    "a no-break space": CLEAN.replace("x y", "x\N{NO-BREAK SPACE}y", 1),
    "stray delimiters": CLEAN.replace("\n", ",,\n"),
    **{f"missing as {word}": as_text(missing=word) for word in ("NA", "n/a", "NULL", "?", "#N/A")},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_tables_result(form, write, model):
    path = write(FORMS[form])
    assert trees(fit(lgb.Dataset(path))) == trees(model)
    assert np.array_equal(model.predict(path), model.predict(TABLE))


def test_parquet_and_compressed_text(tmp_path, write, model):
    parquet.write_table(TABLE, tmp_path / "table")
    for path in (str(tmp_path / "table"), write(gzip.compress(CLEAN.encode()), "data.csv.gz")):
        assert trees(fit(lgb.Dataset(path))) == trees(model)
        assert np.array_equal(model.predict(path), model.predict(TABLE))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "1,12 kg,1,7\n", "column 'size' has '12 kg' in row 241.*categorical_feature"),
        (CLEAN + "1,oops,1,7\n", "column 'size' has 'oops' in row 241"),
        (CLEAN + '1,"1,2",1,7\n', "'1,2' in row 241"),
        (as_text(";", mark=",") + "1;1.2;1;7\n", "'1.2' in row 241"),
        ("y,share\n1,5%\n2,7%\n3,0.08\n", "'0.08' in row 3"),
        ("z;km\n1;850\n1;1.250\n1;2.900\n", "'1.250' in row 2"),
        ("z\tkm\n1\t850\n1\t1.250\n1\t2.900\n", "'1.250' in row 2"),
        (CLEAN + "Total,1,2,\n", "'Total' in row 241"),
        ("y;price\n1;1,234\n2;2,500\n", "'1,234' in row 1"),
        ("y,day\n1,01/02/2024\n2,03/02/2024\n", "'01/02/2024' in row 1.*ISO 8601"),
        (CLEAN + "1,2\n", "line 242: '1,2' has 2 fields, not 4"),
        (CLEAN + '1,2,3,"open\n1,2,3,7\n', "never closed"),
        (CLEAN + CLEAN, "has 'size' in row 241"),
        (CLEAN.replace("rate", "size"), "more than one column named 'size'"),
        (CLEAN.encode("utf-16"), "not plain UTF-8"),
        (CLEAN.encode() + "1,2,3,é\n".encode("latin-1"), "not plain UTF-8"),
        ("y,x\nyes,1\nno,2\n", "column 'y' must hold numbers"),
        ("0,#DIV/0!,5\n1,2,3\n0,4,6\n", "column 1 has '#DIV/0!' in row 1.*header=true"),
        ("y x\n1 2\n", "no column for a feature"),
        ("", "is empty"),
        (b"PAR1 and no more", "damaged Parquet"),
        ("1 0:1 2:x\n", "as LibSVM"),
    ],
    ids=lambda value: "" if len(value) > 50 else None,
)
def test_what_cannot_be_read_for_sure_is_named(content, message, write):
    with pytest.raises(InputError, match=message):
        lgb.Dataset(write(content)).construct()


def test_a_file_is_read_with_the_models_kinds_of_column(write, model):
    rows = {"code": ["007", "7"], "rate": [0.5, None], "size": [1.0, 1.0]}
    predictions = model.predict(write("note,code,rate,size\n01/02/24,007,0.5,1\n,7,NA,1\n"))
    assert np.array_equal(predictions, model.predict(pa.table(rows)))
    with pytest.raises(InputError, match="column 'size' has 'big' in row 1"):
        model.predict(write("code,rate,size\n7,0.5,big\n"))
    with pytest.raises(InputError, match="Unknown column 'size'"):
        model.predict(write("code,rate\n7,0.5\n"))


def test_names_and_labels_match_by_their_look_and_new_labels_are_noticed(write, capsys):
    booster = fit(lgb.Dataset(write("y,town\n" + "1,São Paulo\n0,Oslo\n0,Rome\n" * 30)))
    predictions = booster.predict(write("TOWN\nSa\u0303o  Paulo\nBern\n"), verbosity=0)
    assert predictions[0] == booster.predict({"town": "São Paulo"})[0] > predictions[1]
    assert "such as 'Bern', in 1 of 2 rows" in capsys.readouterr().err


def test_a_validation_file_is_read_as_the_training_file_was(write, model):
    few = [line for line in CLEAN.splitlines(True) if line.endswith(("7\n", "code\n"))]
    valid = write("".join(few), "valid.csv")
    truth = Y[np.isin(CODE, ["007", "7"])]
    for training in (lgb.Dataset(write(CLEAN)), lgb.Dataset(TABLE.drop_columns("y"), Y)):
        booster = lgb.train(QUIET, training, 8, lgb.Dataset(valid))
        error = np.mean((model.predict(valid) - truth) ** 2)
        assert booster.best_score["valid_0"]["l2"] == pytest.approx(error)


def test_listed_categories_keep_their_leading_zeros(write):
    path = write("y,zip\n" + "1,007\n0,7\n" * 30)
    booster = fit(lgb.Dataset(path, categorical_feature=["zip"]))
    first, second = booster.predict(path)[:2]
    assert first > 0.7 > 0.3 > second


@pytest.mark.parametrize(
    "columns",
    [
        {"label_column": 2, "weight_column": 0, "ignore_column": "2,3"},
        {
            "header": True,
            "label_column": "name:c",
            "weight_column": "name:a",
            "blacklist": "name:d,e",
        },
    ],
)
def test_file_parameters_mean_what_they_do_in_lightgbm(columns, tmp_path):
    lightgbm = pytest.importorskip("lightgbm")
    path, cells = str(tmp_path / "data.csv"), np.c_[1 + (X[:, 0] > 0), X[:, 1], X.sum(1), X]
    np.savetxt(
        path, cells, "%.3f", ",", header="a,b,c,d,e,f,g" * ("header" in columns), comments=""
    )
    datasets = lgb.Dataset(path), lightgbm.Dataset(path)
    ours, theirs = fit(datasets[0], **columns), lightgbm.train(QUIET | columns, datasets[1], 8)
    for field in ("label", "weight"):
        assert datasets[0].get_field(field) == pytest.approx(datasets[1].get_field(field))
    assert ours.feature_name() == theirs.feature_name()
    assert ours.dump_model()["feature_infos"] == theirs.dump_model()["feature_infos"]

    features = np.delete(cells, 2, axis=1)
    assert np.array_equal(ours.predict(path), ours.predict(features))
    imported = lgb.Booster(model_str=theirs.model_to_string())
    assert imported.predict(path) == pytest.approx(theirs.predict(features))


def test_file_parameters_cannot_change_once_the_file_is_read(write):
    dataset = lgb.Dataset(write(CLEAN))
    assert pickle.loads(pickle.dumps(dataset)).num_data() == dataset.num_data() == ROWS
    with pytest.raises(InputError, match="was read with label_column"):
        fit(dataset, label_column="name:size")


def test_libsvm_and_side_files(tmp_path, write):
    path, grades = tmp_path / "rank.train", random.integers(0, 3, ROWS)
    fields = {"weight": 1.0 + grades, "group": [40] * 6, "init_score": X[:, 0], "position": grades}
    dump_svmlight_file(X, grades, str(path))
    for suffix, values in zip(
        ("weight", "query", "init", "position"), fields.values(), strict=True
    ):
        np.savetxt(f"{path}.{suffix}", values)
    booster = fit(lgb.Dataset(path), objective="lambdarank")
    assert trees(booster) == trees(fit(lgb.Dataset(X, grades, **fields), objective="lambdarank"))
    assert booster.predict(write("0 1:0.5\n")) == booster.predict(np.array([[0, 0.5, 0, 0]]))
    assert lgb.Dataset(path, weight=np.ones(ROWS)).get_weight().max() == 1
    write("weight\n1\n", "rank.train.weight")
    with pytest.raises(InputError, match=r"rank\.train\.weight must hold only numbers"):
        lgb.Dataset(path).construct()


def test_query_ids_become_groups_if_their_rows_are_together(write):
    assert lgb.Dataset(write("1 qid:9 0:1\n0 qid:9 0:2\n1 qid:3 0:1\n")).group.tolist() == [2, 1]
    text, params = "y,q,x\n1,b,1\n0,a,2\n1,a,3\n", {"query": "name:q"}
    assert lgb.Dataset(write(text), params=params).group.tolist() == [1, 2]
    assert lgb.Dataset(write(text + "0,b,4\n"), params=params).qid.tolist() == list("baab")


@pytest.mark.parametrize("data", [X, sparse.csc_matrix(X), TABLE.drop_columns("y")])
def test_save_binary_keeps_all_that_training_needs(data, tmp_path):
    dataset = lgb.Dataset(data, Y, weight=1 + Y**2, group=[ROWS], params={"max_bins": 15})
    loaded = lgb.Dataset(dataset.save_binary(tmp_path / "train.bin") and tmp_path / "train.bin")
    assert fit(loaded).model_to_string() == fit(dataset).model_to_string()
    assert loaded.get_group().tolist() == [ROWS]


def test_a_damaged_binary_file_is_refused(tmp_path, write):
    lgb.Dataset(sparse.csr_matrix(X), Y).save_binary(path := tmp_path / "train.bin")
    whole, arrays = path.read_bytes(), dict(np.load(path))
    flipped = bytearray(whole)
    flipped[whole.index(Y.tobytes())] ^= 1
    for content in (whole[: len(whole) // 2], flipped):
        with pytest.raises(InputError, match="damaged"):
            lgb.Dataset(write(content)).construct()

    newer = arrays["about"].item().replace('"format": 2', '"format": 3')
    for edit, message in [
        ({"indices": arrays["indices"] + 1}, "entry in column 4"),
        ({"label": Y[1:]}, "label has 239 values"),
        ({"label": Y.astype(object)}, "damaged"),
        ({"about": newer}, "needs a newer gpu_gbm"),
    ]:
        np.savez(tmp_path / "edited.npz", **arrays | edit)
        with pytest.raises(InputError, match=message):
            lgb.Dataset(tmp_path / "edited.npz").construct()
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        book.writestr("sheet.xml", "")
    with pytest.raises(InputError, match="Save it as CSV"):
        lgb.Dataset(tmp_path / "book.xlsx").construct()


@pytest.mark.parametrize("bare", ["shop", "name:shop", "1", 1])
def test_a_bare_categorical_feature_is_refused_as_it_is_for_a_frame(tmp_path, bare):
    path = tmp_path / "shops.csv"
    path.write_text("y,size,shop\n" + "".join(f"{row % 2},{row},{row % 8}\n" for row in range(80)))
    with pytest.raises(InputError, match="categorical_feature must be 'auto' or a list"):
        lgb.Dataset(path, categorical_feature=bare, params={"header": True}).construct()
