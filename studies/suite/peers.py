"""The tools that a user would pick instead. Each gives None if it is not installed."""

import warnings
from contextlib import redirect_stdout
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from clustering.neighbours.search import Indices, Points
from datamodules.files.decoding import MOST_PIXELS, open_picture


def kmeans_clusters(features: Points, count: int, seed: int) -> list[int]:
    return KMeans(count, n_init=10, random_state=seed).fit_predict(features).tolist()


def clustimage_clusters(paths: list[Path], count: int) -> dict[Path, int] | None:
    """Cluster as clustimage does by default: principal components, and Ward's linkage."""
    if not find_spec("clustimage"):
        return None
    from clustimage import Clustimage
    from scipy.cluster.hierarchy import fcluster, linkage

    with TemporaryDirectory() as scratch:
        copies = {str(Path(scratch, f"{place}.png")): path for place, path in enumerate(paths)}
        for copy, path in copies.items():  # it cannot read every mode, such as one bit a pixel
            open_picture(path, MOST_PIXELS).convert("RGB").save(copy, compress_level=0)
        tool = Clustimage(method="pca", embedding=None, tempdir=scratch, verbose=50)
        read = tool.import_data(list(copies))
        clusters = fcluster(linkage(tool.extract_feat(read), "ward"), count, "maxclust")
    return dict(zip((copies[copy] for copy in read["pathnames"]), clusters.tolist(), strict=True))


def cleanlab_ranking(features: Points, labels: Indices) -> Indices | None:
    """Rank labels as cleanlab's guide does, by a cross-validated logistic regression."""
    if not find_spec("cleanlab"):
        return None
    from cleanlab.rank import get_label_quality_scores

    model = make_pipeline(
        PCA(min(128, len(features) // 2, features.shape[1]), random_state=0),
        Normalizer(),
        LogisticRegression(C=10, max_iter=500),
    )
    with warnings.catch_warnings(action="ignore"):  # of classes with fewer images than folds
        found = cross_val_predict(model, features, labels, method="predict_proba")
    return np.argsort(get_label_quality_scores(labels, found), kind="stable")


def cleanvision_groups(folder: Path) -> list[list[str]] | None:
    if not find_spec("cleanvision"):
        return None
    from cleanvision import Imagelab

    kinds = "exact_duplicates", "near_duplicates"
    with redirect_stdout(StringIO()):
        lab = Imagelab(data_path=str(folder.absolute()), verbose=False)
        lab.find_issues({kind: {} for kind in kinds}, n_jobs=1, verbose=False)
    groups = (group for kind in kinds for group in lab.info[kind]["sets"])
    return [[Path(file).relative_to(folder.absolute()).as_posix() for file in g] for g in groups]


def imagededup_groups(folder: Path) -> list[list[str]] | None:
    """Find pairs by imagededup's perceptual hash, at its default distance."""
    if not find_spec("imagededup"):
        return None
    from imagededup.methods import PHash

    found = PHash(verbose=False).find_duplicates(
        str(folder), recursive=True, num_enc_workers=0, num_dist_workers=0
    )
    return [[name, copy] for name, copies in found.items() for copy in copies]
