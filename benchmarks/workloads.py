"""What is timed."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Workload:
    name: str
    data: str
    params: dict = field(default_factory=dict)
    model: str = "SVC"
    rows: int | None = None
    dtype: str = "float64"
    odd_against_even: bool = False
    train: int | None = None
    """For prediction: the rows to fit on."""
    batch: int | None = None
    grid: dict | None = None


C10, CS = {"C": 10}, [0.1, 1, 10, 100]
GRID = {"C": CS, "gamma": [0.001, 0.01, 0.1, 1]}

GROUPS = {
    "fit": [
        Workload("phoneme, 500 rows", "phoneme", rows=500),
        Workload("phoneme, C=1e4", "phoneme", {"C": 1e4, "gamma": 0.01}),
        Workload("mammography", "mammography", C10),
        Workload("magic", "magic"),
        Workload("magic, C=100, float32", "magic", {"C": 100}, dtype="float32"),
        Workload("magic, poly", "magic", {"kernel": "poly", "coef0": 1}),
        Workload("magic, linear", "magic", {"kernel": "linear", "C": 10}),
        Workload("magic, one-class", "magic", {"nu": 0.1}, "OneClassSVM"),
        Workload("eeg_eye, gamma=10", "eeg_eye", {"C": 10, "gamma": 10}),
        Workload("codrna", "codrna_std", C10),
        Workload("skin", "skin"),
        Workload("a9a, sparse", "a9a"),
        Workload("movie reviews, text", "movie_polarity"),
        Workload("letter, 26 classes", "letter", C10),
        Workload("fashion, 10 classes", "fashion", C10, rows=24000),
        Workload("fashion, binary, float32", "fashion", C10, rows=24000, dtype="float32", odd_against_even=True),
        Workload("california, SVR", "california", model="SVR"),
        Workload("ijcnn1, NuSVC", "ijcnn1_12", {"nu": 0.1}, "NuSVC", rows=25000),
        Workload("cpusmall, NuSVR", "cpusmall", model="NuSVR"),
    ],
    "predict": [
        Workload("magic", "magic", train=10000),
        Workload("magic, 500 single rows", "magic", train=3000, batch=1),
        Workload("letter, 26 classes", "letter", C10, train=15000),
        Workload("fashion, float32", "fashion", C10, rows=24000, dtype="float32", train=8000),
        Workload("a9a, sparse", "a9a", train=10000),
        Workload("california, SVR", "california", model="SVR", train=10000),
    ],
    "search": [
        Workload("phoneme, 500 rows", "phoneme", rows=500, grid=GRID),
        Workload("phoneme", "phoneme", grid=GRID),
        Workload("usps, 10 classes", "usps", rows=3000, grid={"C": CS, "gamma": [0.0003, 0.001, 0.003, 0.01]}),
        Workload("abalone, SVR", "abalone", model="SVR", grid={"C": CS, "gamma": [0.01, 0.1, 1]}),
    ],
    "probability": [
        Workload("phoneme, 500 rows", "phoneme", rows=3500, train=500),
        Workload("mammography", "mammography", train=8000),
        Workload("magic", "magic", train=12000),
        Workload("movie reviews, text", "movie_polarity", train=6000),
        Workload("thyroid, 3 classes", "thyroid", train=4000),
        Workload("usps, 10 classes", "usps", train=3000),
        Workload("letter, 26 classes", "letter", C10, train=15000),
    ],
    "automatic": [
        Workload("phoneme", "phoneme", train=1500),
        Workload("thyroid, 3 classes", "thyroid", train=1500),
        Workload("covtype, 7 classes", "covtype15k", train=1500),
        Workload("usps, 10 classes", "usps", train=1500),
        Workload("a9a, sparse", "a9a", rows=10000, train=1500),
        Workload("abalone, SVR", "abalone", model="SVR", train=1000),
        Workload("letter, 26 classes", "letter", train=8000),
    ],
}
