"""Free text as TF-IDF features."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import widemargin
from widemargin.study.documents import attach_texts, tokenize
from widemargin.study.preparing import fit_tfidf
from widemargin.tables import frames

LATIN_WORDS = [f"word{index}" for index in range(200)]
CHINESE_WORDS = [chr(0x4E00 + index) + chr(0x5E00 + index) for index in range(200)]


def make_messages(row_count=300, seed=0, words=LATIN_WORDS, separator=" "):
    rng, labels = np.random.default_rng(seed), np.arange(row_count) % 2
    rows = ([*rng.choice(words[20:], 8), *rng.choice(words[10 * label :][:10], 2)] for label in labels)
    return pd.DataFrame({"a": [separator.join(rng.permutation(row)) for row in rows], "label": labels})


def make_text_rows(texts):
    return attach_texts(np.zeros((len(texts), 1)), {0: pa.array(texts, pa.large_string())})


@pytest.fixture(scope="module")
def text_study():
    return widemargin.train(make_messages())


def test_tokenizer_handles_scripts_case_and_symbols():
    tokens, text_indices = tokenize(
        pa.array(["Don't PAY £5!", "...", "很好iPhone手机", "हिन्दी \uff21\uff22"], pa.large_string())
    )
    expected = ["don", "t", "pay", "£", "5", "!", "很", "好", "iphone", "手", "机", "हिन्दी", "ab"]
    assert tokens.to_pylist() == expected
    assert np.bincount(text_indices).tolist() == [6, 0, 5, 2]


@pytest.mark.parametrize("use_bigrams", [False, True])
def test_features_match_scikit_learn_and_ignore_held_out_rows(use_bigrams):
    texts = [*make_messages().a, "unseen unseen word3 word3", None]
    raw = make_text_rows(texts)
    tfidf = fit_tfidf(raw[:200], 0, use_bigrams)
    bigrams = TfidfVectorizer(ngram_range=(2, 2), min_df=2).fit(texts[:200]).vocabulary_ if use_bigrams else ()
    assert set(tfidf.terms) == {*" ".join(texts[:200]).split(), *bigrams}
    reference = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, vocabulary=tfidf.terms).fit(texts[:200])
    expected = reference.transform([*texts[200:-1], ""]).toarray()
    np.testing.assert_allclose(tfidf.compute_features(raw[200:]).toarray(), expected, atol=1e-14)
    assert fit_tfidf(make_text_rows(texts[:200]), 0, use_bigrams).terms == tfidf.terms


def test_text_rows_survive_selection_stacking_and_pickling():
    first, second = make_text_rows(["a", "b", None]), make_text_rows(["b", "c"])
    stacked = pickle.loads(pickle.dumps(np.vstack([first[[2, 1, 0]], second.copy()])))
    assert stacked.get_texts(0).to_pylist() == [None, "b", "a", "b", "c"]
    assert stacked[1, 0] == stacked[3, 0]
    assert type(stacked + 1) is np.ndarray


@pytest.mark.parametrize(
    ("words", "separator", "vectorizer"),
    [(LATIN_WORDS, " ", TfidfVectorizer()), (CHINESE_WORDS, "", TfidfVectorizer(analyzer="char", ngram_range=(1, 2)))],
    ids=["latin", "chinese"],
)
def test_accuracy_is_within_a_point_of_linear_svc(words, separator, vectorizer):
    train, test = (make_messages(count, count, words, separator) for count in (150, 1000))
    study = widemargin.train(train, test=test)
    expected = make_pipeline(vectorizer, LinearSVC()).fit(train.a, train.label).score(test.a, test.label)
    assert study.summary["params"]["model"] == "LinearSVC"
    assert study.summary["test"]["accuracy"] >= expected - 0.01


def test_numeric_columns_beside_text_still_get_a_kernel():
    rng = np.random.default_rng(0)
    frame = make_messages().assign(x=rng.normal(size=300), z=rng.normal(size=300))
    study = widemargin.train(frame.assign(label=np.hypot(frame.x, frame.z) > 1.2), holdout=True)
    assert study.findings.features == {"a": "text", "x": "numbers", "z": "numbers"}
    assert study.summary["test"]["accuracy"] > 0.85


def test_noise_columns_do_not_dominate_text():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(700, 40))).add_prefix("x")
    frame = pd.concat([make_messages(700), noise], axis=1)
    assert widemargin.train(frame[:200], test=frame[200:]).summary["test"]["accuracy"] > 0.98


def test_regression_on_two_text_columns_with_missing_cells():
    first, second = make_messages(), make_messages(seed=1).sample(frac=1, random_state=0, ignore_index=True)
    frame = pd.DataFrame({"a": first.a, "b": second.a, "target": first.label + 2.5 * second.label})
    frame.loc[::50, "a"] = None
    assert widemargin.train(frame).summary["test"]["r2"] > 0.7


def test_saved_study_predicts_in_blocks(text_study, tmp_path, monkeypatch):
    frame = make_messages(250, seed=1)
    frame.loc[:3, "a"] = [None, "...", "only unseen words", "42"]
    frame.to_parquet(tmp_path / "new.parquet")
    text_study.save(tmp_path / "model.wm")
    monkeypatch.setattr(frames, "BLOCK_CELLS", 200)
    loaded = widemargin.load(tmp_path / "model.wm")
    with pytest.warns(UserWarning, match="every feature is missing"):
        expected, actual = text_study.predict_proba(frame), loaded.predict_proba(tmp_path / "new.parquet")
    np.testing.assert_array_equal(actual, expected)
    stacked = loaded.model.answers(loaded.raw_rows(tmp_path / "new.parquet"))
    np.testing.assert_array_equal(stacked.probabilities, expected)
    for row in (1, 2, 3):
        np.testing.assert_allclose(loaded.predict_proba(frame[row : row + 1]), expected[row : row + 1])


def test_commands_train_evaluate_and_refuse_export(run, tmp_path):
    make_messages().to_csv("messages.csv", index=False)
    status, output, _ = run("train", "messages.csv")
    assert (status, "TF-IDF" in output) == (0, True)
    assert json.loads(run("evaluate", "messages.wm", "messages.csv", "--json")[1])["test"]["accuracy"] > 0.95
    for export_format in ("c", "libsvm"):
        status, _, errors = run("export", "messages.wm", "--to", export_format, "-o", "exported")
        assert (status != 0, "text features ('a') cannot be exported" in errors) == (True, True)
    assert not (tmp_path / "exported").exists()


def test_predicting_text_does_not_import_scikit_learn(text_study, tmp_path):
    text_study.save(tmp_path / "model.wm")
    make_messages(5).to_csv(tmp_path / "new.csv", index=False)
    code = (
        "import sys; from widemargin.cli.main import main; "
        "assert not main(['predict', 'model.wm', 'new.csv']); assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
