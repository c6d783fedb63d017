"""The article's settings and figures."""

DIGITS = 7, 9

CLUSTER_COUNTS = 2, 5, 10, 50
FOLDS = 5
SIGMA_SQUARED = 100_000  # for pixels from 0 to 255
RICHARDSON_STEP = 1e-3
RICHARDSON_STEPS = 2, 5, 10, 20
FOURIER_FEATURES = 600

TEST_ACCURACY = {
    "kmeans_2": 0.5945,
    "kmeans_5": 0.728,
    "kmeans_10": 0.809,
    "kmeans_50": 0.9265,
    "linear_svm": 0.926,
    "least_squares": 0.9385,
    "decision_tree": 0.956,
    "bagging": 0.9655,
    "adaboost": 0.9625,
    "richardson_2": 0.9125,
    "richardson_5": 0.9265,
    "richardson_10": 0.927,
    "richardson_20": 0.927,
    "gaussian_kernel": 0.981,
    "laplacian_kernel": 0.9795,
    "random_fourier_features": 0.990,
}
CV_ACCURACY = {"decision_tree": 0.943, "bagging": 0.9625, "adaboost": 0.951}
