"""Figures from scikit-learn 1.9.1, or worked by hand, that must come out the same with only the import changed."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs, make_circles
from sklearn.metrics import confusion_matrix
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, NuSVC, OneClassSVM, SVMSearchCV

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=42)
FOLDS = StratifiedKFold(5, shuffle=True, random_state=42)


def scaled(**parameters):
    return make_pipeline(StandardScaler(), SVC(**parameters))


def test_scaling_raises_accuracy():
    assert SVC().fit(X_train, y_train).score(X_test, y_test) == pytest.approx(0.923, abs=5e-4)
    assert scaled().fit(X_train, y_train).score(X_test, y_test) == pytest.approx(0.979, abs=5e-4)


@pytest.mark.parametrize(("kernel", "expected"), [("linear", 0.972), ("poly", 0.894), ("rbf", 0.967)])
def test_kernels_by_cross_validation(kernel, expected):
    assert cross_val_score(scaled(kernel=kernel), X_train, y_train, cv=FOLDS).mean() == pytest.approx(
        expected, abs=5e-4
    )


@pytest.mark.parametrize("search_class", [GridSearchCV, SVMSearchCV])
def test_grid(search_class):
    grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.01, 0.1, 1]}
    search = search_class(scaled(), grid, cv=FOLDS).fit(X_train, y_train)
    assert search.best_params_ == {"svc__C": 10, "svc__gamma": 0.001}
    assert search.best_score_ == pytest.approx(0.974, abs=5e-4)
    assert search.cv_results_["mean_test_score"][3::4] == pytest.approx(0.63, abs=0.01)
    assert confusion_matrix(y_test, search.predict(X_test)).tolist() == [[51, 2], [1, 89]]
    assert search.decision_function(X_test[:5]) == pytest.approx([1.04, -2.06, 0.19, 0.79, 0.05], abs=0.01)


def test_calibrated_probabilities():
    model = CalibratedClassifierCV(scaled(C=10, gamma=0.001), ensemble=False, cv=5).fit(X_train, y_train)
    assert model.predict_proba(X_test)[[2, 4], 0] == pytest.approx([0.471, 0.577], abs=0.005)


@pytest.mark.parametrize(("C", "weight", "hinge", "objective"), [(1, 1, 0, 0.5), (0.1, 0.5, 1, 0.225)])
def test_four_points(C, weight, hinge, objective):
    points, signs = np.array([[-2.0], [-1], [1], [2]]), np.array([-1, -1, 1, 1])
    model = SVC(kernel="linear", C=C).fit(points, signs)
    losses = np.maximum(0, 1 - signs * model.decision_function(points)).sum()
    assert model.coef_.item() == pytest.approx(weight)
    assert losses == pytest.approx(hinge)
    assert model.coef_.item() ** 2 / 2 + C * losses == pytest.approx(objective)


def test_rbf_values():
    one_bump = OneClassSVM(gamma=1, nu=1).fit([[0.0]])
    assert one_bump.score_samples([[1.0], [2.0]]) == pytest.approx([0.367879, 0.018316], abs=1e-6)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [("linear", 0.58), ("poly", 0.635), ("rbf", 0.995), (lambda a, b: (a * a) @ (b * b).T, 0.985)],
)
def test_circles(kernel, expected):
    data = make_circles(200, factor=0.5, noise=0.1, random_state=42)
    assert SVC(kernel=kernel).fit(*data).score(*data) == pytest.approx(expected)


@pytest.mark.parametrize(("C", "expected"), [(0.01, 26), (1, 6), (100, 3)])
def test_support_vectors_thin_out_as_c_grows(C, expected):
    data = make_blobs(100, centers=2, cluster_std=3, random_state=42)
    assert len(SVC(kernel="linear", C=C).fit(*data).support_) == expected


def test_three_blobs():
    data = make_blobs(300, centers=3, cluster_std=1.8, random_state=42)
    A, B, a, b = train_test_split(*data, test_size=0.3, random_state=42)
    pairs = SVC().fit(A, a)
    assert pairs.score(B, b) == SVC(multi_class="ovr").fit(A, a).score(B, b) == 1.0
    assert pairs.n_support_.tolist() == [9, 8, 6]


def test_unscaled_wine():
    A, B, a, b = train_test_split(*load_wine(return_X_y=True), random_state=0)
    assert SVC().fit(A, a).score(B, b) == pytest.approx(0.822, abs=5e-4)


def test_nu_scores_follow_from_the_attributes():
    A, B, a, b = train_test_split(X, y, test_size=0.3, random_state=0)
    model = NuSVC(gamma=1.5e-4).fit(A, a)
    assert (model.predict(B) != b).sum() == 8
    by_hand = rbf_kernel(B, model.support_vectors_, gamma=1.5e-4) @ model.dual_coef_[0] + model.intercept_
    assert model.decision_function(B) == pytest.approx(by_hand, abs=1e-9)
