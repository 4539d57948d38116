"""Public data, from a folder of .npz files or through scikit-learn's fetchers."""

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import fetch_california_housing, fetch_openml
from sklearn.preprocessing import StandardScaler

OPENML = {
    "phoneme": "phoneme",
    "mammography": "mammography",
    "magic": "MagicTelescope",
    "eeg_eye": "eeg-eye-state",
    "skin": "skin-segmentation",
    "letter": "letter",
    "fashion": "Fashion-MNIST",
    "cpusmall": "cpu_small",
}


def available(name, folder):
    return (folder / f"{name}.npz").exists() if folder else name in OPENML or name == "california"


def _read(name, folder):
    if folder:
        stored = np.load(folder / f"{name}.npz")
        if "X" in stored:
            return stored["X"], stored["y"]
        parts = stored["data"].astype(float), stored["indices"].astype(np.int32), stored["indptr"].astype(np.int32)
        return sp.csr_matrix(parts, shape=stored["shape"]), stored["y"]
    if name == "california":
        return fetch_california_housing(return_X_y=True)
    X, y = fetch_openml(OPENML[name], version=1, return_X_y=True, as_frame=False, parser="liac-arff")
    return X, y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]


def load(workload, folder):
    """Shuffled rows. Dense features are standardised, unless they are pixels or a pipeline will do it."""
    X, y = _read(workload.data, folder)
    kept = np.random.default_rng(0).permutation(len(y))[: workload.rows]
    X, y = X[kept].astype(float), y[kept].astype(float)
    if workload.data == "fashion":
        X /= 255
    elif not sp.issparse(X) and not workload.grid:
        X = StandardScaler().fit_transform(X)
    if workload.odd_against_even:
        y %= 2
    if workload.model.endswith("SVR"):
        y = (y - y.mean()) / y.std()
    return X.astype(workload.dtype), y
