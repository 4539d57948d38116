"""Rows of X, y and sample_weight stay in correspondence on Dask, with and without a distributed client."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm
from widemargin.cluster import alignment
from widemargin.cluster.alignment import in_memory

ROW_COUNT = 600
FEATURES = [f"x{index}" for index in range(9)]
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROW_COUNT, 9)), columns=FEATURES)
TABLE = TABLE.assign(key=np.arange(ROW_COUNT) * 7 % 37, target=TABLE["x0"], row_id=np.arange(ROW_COUNT)[::-1])


def build_lookup(partition_count):
    return dd.from_pandas(pd.DataFrame({"key": np.arange(37), "value": 1.0}), partition_count)


# Operations after which the row order differs between runs, or depends on the selected columns.
REORDERING = {
    "merge": lambda frame: frame.merge(build_lookup(2), on="key"),
    "left_merge": lambda frame: frame.merge(build_lookup(2), on="key", how="left", broadcast=True),
    "hash_merge": lambda frame: frame.merge(build_lookup(3), on="key", broadcast=False),
    "merge_into_one_partition": lambda frame: build_lookup(1).merge(frame, on="key"),
    "shuffle": lambda frame: frame.shuffle("key"),
    "shuffle_tasks": lambda frame: frame.shuffle("key", shuffle_method="tasks"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "set_index": lambda frame: frame.set_index("key"),
    "drop_duplicates": lambda frame: frame.drop_duplicates("row_id", split_out=3),
    "groupby": lambda frame: frame.groupby("row_id").mean(split_out=3),
    "sample": lambda frame: frame.sample(frac=1, random_state=0),
}
# Operations after which arrays must be accepted too.
ORDERED = {
    "identity": lambda frame: frame,
    "filter": lambda frame: frame[frame["x1"] > frame["x1"].mean()],
    "scale": lambda frame: frame.assign(x1=(frame["x1"] - frame["x1"].mean()) / frame["x1"].std()),
    "split": lambda frame: frame.repartition(npartitions=5).repartition(npartitions=17),
    "concat": lambda frame: dd.concat([frame, frame]),
    "cumsum": lambda frame: frame.assign(x1=frame["x1"].cumsum()),
    "window": lambda frame: frame.assign(x1=frame["x1"].shift(-1), x2=frame["x2"].shift()),
    "persisted_shuffle": lambda frame: frame.shuffle("key").persist(),
    "impure_function": lambda frame: frame.map_partitions(lambda partition: partition.sample(frac=1)),
}


@pytest.fixture(scope="module")
def parquet_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parquet")
    dd.from_pandas(TABLE, 12).to_parquet(directory)
    return directory


@pytest.fixture(scope="module", params=["local", "distributed"])
def scheduler(request):
    if request.param == "distributed":
        request.getfixturevalue("client")


@pytest.fixture
def frame(parquet_directory, scheduler):
    return dd.read_parquet(parquet_directory)


def assert_aligned(X, *columns):
    X, *columns = in_memory(X, *columns)
    assert len(X) > 0
    for column in columns:
        np.testing.assert_allclose(np.asarray(X)[:, 0], column)


@pytest.mark.parametrize("operation", REORDERING | ORDERED)
def test_frame_columns_stay_aligned(frame, operation):
    frame = (REORDERING | ORDERED)[operation](frame)
    assert_aligned(frame[FEATURES], frame["target"], 1.0 * frame["x0"])
    assert_aligned(frame.drop(columns="target")[FEATURES], frame["target"])


@pytest.mark.parametrize("operation", ORDERED)
def test_arrays_in_defined_order_are_accepted(frame, operation):
    frame = ORDERED[operation](frame)
    assert_aligned(frame[FEATURES].values, frame["target"].to_dask_array())
    assert_aligned(frame[FEATURES].values, frame["target"])
    if operation != "impure_function":
        assert_aligned(frame[FEATURES], frame["target"].compute().to_numpy())


@pytest.mark.parametrize("operation", REORDERING)
def test_arrays_after_reordering_are_aligned_or_rejected(frame, operation):
    frame = REORDERING[operation](frame)
    matrix = frame[FEATURES].values
    assert_aligned(matrix, matrix[:, 0])
    message = "rows may not match"
    for X, y in (
        (matrix, frame["target"].values),
        (matrix, frame["target"]),
        (frame[FEATURES], frame["target"].values),
        (frame[FEATURES], frame["target"].compute()),
    ):
        try:
            assert_aligned(X, y)
        except ValueError as error:
            message = str(error)
        assert "rows may not match" in message


def test_arrays_after_merge_with_equal_partitions_are_accepted(scheduler):
    frame = dd.from_pandas(TABLE, 4).merge(build_lookup(1), on="key")
    assert_aligned(frame[FEATURES].to_dask_array(lengths=True), frame["target"].to_dask_array(lengths=True))


def test_separately_reordered_frames_are_verified_by_index(frame):
    features, targets = frame[[*FEATURES, "row_id", "key"]], frame[["target", "row_id", "key"]]
    assert_aligned(features.set_index("row_id"), targets.set_index("row_id")["target"])
    for X in features.merge(build_lookup(2), on="key"), features.shuffle("key"):
        with pytest.raises(ValueError, match="rows may not match"):
            in_memory(X, targets["target"])


def test_arrays_from_one_impure_array_stay_aligned(scheduler):
    matrix = da.from_array(TABLE[FEATURES].to_numpy(), (100, -1))
    matrix = matrix.map_blocks(lambda block: np.random.default_rng().permutation(block))
    assert_aligned(matrix[:, :3], matrix[:, 0])
    model = wm.LinearSVR().fit(matrix[:, :3], matrix[:, 0])
    assert model.score(matrix[:, :3], matrix[:, 0]) > 0.99


@pytest.mark.parametrize("operation", ["merge", "shuffle"])
@pytest.mark.parametrize(
    "model",
    [wm.SVR(kernel="linear"), wm.LinearSVR(), wm.SVMSearchCV(wm.LinearSVR(), {"C": [1]}, scoring="r2", cv=2)],
    ids=["kernel", "linear", "search"],
)
def test_fit_and_score_after_reordering(frame, model, operation):
    frame = REORDERING[operation](frame)
    model.fit(frame[FEATURES], frame["target"], sample_weight=frame["x1"].abs())
    assert model.score(TABLE[FEATURES], TABLE["target"]) > 0.99
    assert model.score(frame[FEATURES], frame["target"]) > 0.99


def test_pipeline_that_computes_features_separately_is_rejected(frame):
    frame, pipeline = REORDERING["merge"](frame), make_pipeline(StandardScaler(), wm.LinearSVR())
    with pytest.raises(ValueError, match="persist"):
        pipeline.fit(frame[FEATURES], frame["target"])
    frame = frame.persist()
    assert pipeline.fit(frame[FEATURES], frame["target"]).score(frame[FEATURES], frame["target"]) > 0.99


def test_unused_columns_are_not_read(parquet_directory):
    frame = dd.read_parquet(parquet_directory)
    X, _ = alignment._optimize_common_source([frame[["x0", "x1"]], frame["target"] > 0])
    assert {column for step in X.expr.walk() for column in step.columns} == {"x0", "x1", "target"}


def test_text_column_is_named(scheduler):
    frame = dd.from_pandas(TABLE.assign(city="Oslo"), 3)
    with pytest.raises(ValueError, match="not numeric: 'city'"):
        wm.SVR().fit(frame[["x0", "city"]], frame["target"])
    model = wm.SVR().fit(TABLE[["x0"]].assign(city=1), TABLE["target"])
    with pytest.raises(ValueError, match="not numeric: 'city'"):
        model.predict(frame[["x0", "city"]]).compute()
