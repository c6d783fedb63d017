"""The tools that a user would pick instead. Each gives None if it is not installed."""

from contextlib import redirect_stdout
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

from sklearn.cluster import KMeans

from neighbours.search import Points


def kmeans_clusters(features: Points, count: int, seed: int) -> list[int]:
    return KMeans(count, n_init=10, random_state=seed).fit_predict(features).tolist()


def clustimage_clusters(paths: list[Path], count: int) -> dict[Path, int] | None:
    """With its defaults, principal components of the pixels and Ward's linkage, cut at `count`."""
    if not find_spec("clustimage"):
        return None
    from clustimage import Clustimage
    from scipy.cluster.hierarchy import fcluster, linkage

    tool = Clustimage(method="pca", embedding=None, verbose=50)
    read = tool.import_data(list(map(str, paths)))
    clusters = fcluster(linkage(tool.extract_feat(read), "ward"), count, "maxclust")
    return dict(zip(map(Path, read["pathnames"]), clusters.tolist(), strict=True))


def cleanvision_groups(folder: Path) -> list[list[str]] | None:
    if not find_spec("cleanvision"):
        return None
    from cleanvision import Imagelab

    kinds = "exact_duplicates", "near_duplicates"
    with redirect_stdout(StringIO()):
        lab = Imagelab(data_path=str(folder.absolute()), verbose=False)
        lab.find_issues({kind: {} for kind in kinds}, n_jobs=1, verbose=False)
    groups = (group for kind in kinds for group in lab.info[kind]["sets"])
    return [[Path(each).relative_to(folder.absolute()).as_posix() for each in g] for g in groups]
