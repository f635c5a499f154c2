"""Queries by an id in each row, in any order of the rows; and the metric mrr."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gpu_gbm as lgb
from gpu_gbm.cli import main
from gpu_gbm.errors import InputError
from tests.support.problems import smooth, trees

pl = pytest.importorskip("polars")

ROWS = 500
rng = np.random.default_rng(0)
X, Y = (problem := smooth(ROWS)).x, np.digitize(problem.y, [0.7, 1.4, 2])
CODES = rng.integers(0, 40, ROWS)
QID = np.array([f"query {code}" for code in CODES])
FIELDS = {"weight": rng.random(ROWS), "position": rng.integers(0, 4, ROWS), "init_score": X[:, 2]}
NUMBERS = pd.factorize(QID)[0]
ORDER, SIZES = NUMBERS.argsort(kind="stable"), np.bincount(NUMBERS)
QUICK = {"objective": "lambdarank", "verbose": -1, "num_leaves": 5, "min_data_in_leaf": 5}


def fit(params, rows, **queries):
    def dataset():
        fields = {name: values[rows] for name, values in FIELDS.items()}
        return lgb.Dataset(X[rows], Y[rows], **fields, **queries)

    history = {}
    params = QUICK | {"metric": ["ndcg", "map", "mrr"]} | params
    model = lgb.train(params, dataset(), 2, dataset(), callbacks=[lgb.record_evaluation(history)])
    return model.model_to_string(), history


@pytest.mark.parametrize(
    "params",
    [{}, {"objective": "rank_xendcg"}, {"bagging_by_query": True, "bagging_fraction": 0.5}],
    ids=str,
)
def test_scattered_rows_give_the_model_of_sorted_ones(device, params):
    expected = fit(params | {"device": "cpu"}, ORDER, group=SIZES)
    assert fit(params | {"device": device}, np.arange(ROWS), qid=QID) == expected


def test_the_trees_and_metrics_are_lightgbms():
    lightgbm = pytest.importorskip("lightgbm")
    params = QUICK | {"metric": ["ndcg", "map"], "num_threads": 1}
    sets = lgb.Dataset(X, Y, qid=QID), lightgbm.Dataset(X[ORDER], Y[ORDER], group=SIZES)
    ours, theirs = (
        library.train(params, rows, 1, [rows])
        for library, rows in zip((lgb, lightgbm), sets, strict=True)
    )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    assert ours.best_score["training"] == pytest.approx(dict(theirs.best_score["training"]))


@pytest.mark.parametrize(
    "ids",
    [
        CODES + 2**62,
        (CODES + 2**62).tolist(),
        CODES / 2,
        QID.tolist(),
        QID.astype("T"),
        pd.Series(QID),
        pd.Series(QID, dtype="category"),
        pd.Series(CODES, dtype="Int64"),
        pl.Series(QID),
        pl.Series(CODES),
        pa.array(QID),
        pa.chunked_array([CODES]),
        CODES.astype("datetime64[D]"),
    ],
    ids=lambda ids: type(ids).__name__,
)
def test_ids_of_any_type(ids):
    np.testing.assert_array_equal(lgb.Dataset(X, Y, qid=ids)._query_numbers(), NUMBERS)


def test_ids_on_a_gpu(cupy):
    np.testing.assert_array_equal(lgb.Dataset(X, Y, qid=cupy.asarray(CODES)).qid, CODES)


def test_ids_survive_pickles_files_and_batches(tmp_path):
    rows = lgb.Dataset(X, Y, qid=QID).save_binary(tmp_path / "rows.bin")
    parts = [{"data": X[at], "label": Y[at], "qid": QID[at]} for at in np.split(np.arange(ROWS), 5)]
    expected = trees(lgb.train(QUICK, rows, 2).model_to_string())
    for copy in (
        pickle.loads(pickle.dumps(rows)),
        lgb.Dataset(tmp_path / "rows.bin"),
        lgb.Dataset(lgb.Batches(parts)),
    ):
        np.testing.assert_array_equal(copy.get_qid(), QID)
        assert trees(lgb.train(QUICK, copy, 2).model_to_string()) == expected


def test_users_see_their_own_order_and_folds_keep_queries_whole():
    def objective(scores, data):
        np.testing.assert_array_equal(data.get_label(), Y[data.used_indices])
        np.testing.assert_array_equal(data.get_qid(), QID[data.used_indices])
        return scores - data.get_label(), np.ones(len(scores))

    params = QUICK | {"objective": objective, "metric": "mrr"}
    folds = lgb.cv(params, lgb.Dataset(X, Y, qid=QID), 2, nfold=3, return_cvbooster=True)
    models = folds["cvbooster"]
    out_of_fold = models.predict_out_of_fold()
    for model, (training, held_out) in zip(models.boosters, models.folds, strict=True):
        assert set(QID[training]).isdisjoint(QID[held_out])
        np.testing.assert_array_equal(out_of_fold[held_out], model.predict(X[held_out]))


def test_refit_takes_ids():
    model = lgb.train(QUICK, lgb.Dataset(X, Y, qid=QID), 2)
    expected = model.refit(X[ORDER], Y[ORDER] % 2, group=SIZES).predict(X)
    np.testing.assert_array_equal(model.refit(X, Y % 2, qid=QID).predict(X), expected)


def test_the_ranker_takes_ids_and_positions():
    def ranker(**params):
        return lgb.LGBMRanker(n_estimators=2, **QUICK, **params)

    position = FIELDS["position"]
    model = ranker().fit(X, Y, qid=QID, position=position, eval_X=X + 1, eval_y=Y, eval_qid=[CODES])
    rows = lgb.Dataset(X[ORDER], Y[ORDER], group=SIZES, position=position[ORDER])
    same = lgb.train(QUICK, rows, 2, rows.create_valid(X + 1, Y, qid=QID))
    assert model.best_score_ == same.best_score
    np.testing.assert_array_equal(model.predict(X), same.predict(X))
    assert (model.predict(X) != ranker().fit(X, Y, qid=QID).predict(X)).any()
    held = [
        ranker(validation_fraction=0.3).fit(X[at], Y[at], **queries).best_score_
        for at, queries in ((ORDER, {"group": SIZES}), (slice(None), {"qid": QID}))
    ]
    assert held[0] == held[1]


def test_the_command_takes_its_query_column_in_any_order(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X, columns=list("abcd")).assign(grade=Y, query=QID)
    table.to_csv("scattered.csv", index=False)
    table.iloc[ORDER].to_parquet("sorted.parquet")
    results = []
    for path in "scattered.csv", "sorted.parquet":
        assert main(f"train {path} -t grade --group query -o m.txt num_trees=3".split()) == 0
        assert main(f"evaluate m.txt {path} metric=mrr".split()) == 0
        score = capsys.readouterr().out.split()[-2:]
        results.append((trees((tmp_path / "m.txt").read_text()), score))
    assert results[0] == results[1]
    assert results[0][1][0] == "mrr@5"


def test_mrr_is_the_mean_reciprocal_rank_of_the_first_relevant_row(device):
    scores, label = np.round(X[:, 1], 1), Y * (NUMBERS != 3)
    rows = lgb.Dataset(X, label, weight=FIELDS["weight"], init_score=scores, qid=QID)
    params = QUICK | {"metric": "mrr", "eval_at": [1, 3, 1000], "device": device}
    ranks, weights = [], []
    for own in (query == NUMBERS for query in range(len(SIZES))):
        hits = np.flatnonzero(label[own][np.argsort(-scores[own], kind="stable")])
        ranks.append(hits[0] + 1 if len(hits) else np.inf)
        weights.append(FIELDS["weight"][own].mean())
    ranks = np.array(ranks)
    assert [result[1:] for result in map(tuple, lgb.Booster(params, rows).eval_train())] == [
        (f"mrr@{k}", pytest.approx(np.average((ranks <= k) / ranks, weights=weights)), True)
        for k in params["eval_at"]
    ]


def test_groups_exist_only_if_the_rows_lie_together():
    np.testing.assert_array_equal(lgb.Dataset(X, Y, qid=QID[ORDER]).get_group(), SIZES)
    with pytest.raises(InputError, match="query 'b' comes again in row 2"):
        lgb.Dataset(X[:3], qid=["b", "a", "b"]).get_group()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lgb.Dataset(X[:3], qid=["a", None, "b"]), "qid of row 1 is missing"),
        (lambda: lgb.Dataset(X[:3], qid=np.array([1, 2, np.nan])), "qid of row 2 is missing"),
        (lambda: lgb.Dataset(X[:2], qid=pd.Series(["a", pd.NA])), "qid of row 1 is missing"),
        (lambda: lgb.Dataset(X, qid=SIZES), "qid has 40 values, but the data has 500"),
        (lambda: lgb.Dataset(X, qid=X), "one id per row"),
        (lambda: lgb.Dataset(X, qid=QID, group=SIZES), "Both group and qid"),
        (
            lambda: lgb.Dataset(X[:3], qid=list("aba")).subset([0, 1]),
            "1 of the 2 rows of query 'a'",
        ),
        (
            lambda: lgb.train(QUICK, lgb.Dataset(X[:3], [0, 0.5, 0], qid=list("aba"))),
            "row 1 has label 0.5",
        ),
    ],
)
def test_bad_ids_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
