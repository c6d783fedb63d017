"""python -m benchmarks.gmm ROOT: an EM iteration on MNIST's 50 principal components."""

import argparse
import warnings

import torch
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from benchmarks.timing import compare
from clustering import em
from clustering.gmm import GMM
from datamodules.mnist import MNIST

COMPONENTS, WIDTH, REGULARISATION = 130, 50, 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="The folder that holds MNIST.")
    train, _ = MNIST(parser.parse_args().root).load()
    pixels = train.images.reshape(len(train), -1) / 255
    features = PCA(WIDTH, random_state=0).fit_transform(pixels)
    x = torch.from_numpy(features).float()

    start = GMM(COMPONENTS, regularisation=REGULARISATION, iterations=1)
    start.fit(x, seed=0)
    mixture, ridge = em.Mixture(**start.fitted), REGULARISATION * float(x.var(0).mean())
    peer = GaussianMixture(
        COMPONENTS,
        reg_covar=ridge,
        max_iter=1,
        weights_init=mixture.weights.numpy(),
        means_init=mixture.means.numpy(),
        precisions_init=mixture.covariances.inverse().numpy(),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        peer.fit(features)
    compare(
        "EM iteration against scikit-learn",
        lambda: em.step(x, mixture, ridge),
        # `fit` would add a second E step, so the two halves of its loop are timed directly.
        lambda: peer._m_step(features, peer._e_step(features)[1]),
        rounds=3,
    )


if __name__ == "__main__":
    main()
