"""The study's settings and published figures. It is light enough to import for `--help`."""

from typing import NamedTuple

MINUTE, HOUR, DAY = 60, 3600, 86_400
CLASSES, MOST_COMPONENTS = 10, 130
CURVE = CLASSES, 30, MOST_COMPONENTS, 260, 520  # our numbers of clusters, to go beyond its own
BATCH_SIZE = 100  # MoCo's
DATASETS = {"mnist": "MNIST", "shapenet": "Chairs"}


class Method(NamedTuple):
    """A row of Table 1, with the measure by which the study scored it."""

    title: str
    assignment: str
    clusters: int  # the study gives none for the autoencoder and MoCo; its GMM's is taken


METHODS = {
    "kmeans": Method("K-means", "majority", CLASSES),
    "gmm": Method("GMM", "majority", MOST_COMPONENTS),
    "autoencoder": Method("Autoencoder", "majority", MOST_COMPONENTS),
    "infogan": Method("InfoGAN", "majority", CLASSES),
    "scae": Method("SCAE", "matched", CLASSES),
    "moco": Method("MoCo", "majority", MOST_COMPONENTS),
    "graph": Method("Neighbour graph", "matched", CLASSES),  # our baseline, and not the study's
}

# Accuracy and seconds. Its InfoGAN came pretrained, and for MNIST alone.
TABLE_1: dict[tuple[str, str], tuple[float | None, int | None]] = {
    ("kmeans", "mnist"): (0.752, MINUTE),
    ("gmm", "mnist"): (0.928, 3 * MINUTE),
    ("autoencoder", "mnist"): (0.912, 20 * MINUTE),
    ("infogan", "mnist"): (0.920, None),
    ("scae", "mnist"): (0.985, 5 * DAY),
    ("moco", "mnist"): (0.969, 5 * MINUTE),
    ("kmeans", "shapenet"): (0.395, 2 * MINUTE),
    ("gmm", "shapenet"): (0.747, HOUR),
    ("autoencoder", "shapenet"): (0.637, 2 * HOUR),
    ("infogan", "shapenet"): (None, None),
    ("scae", "shapenet"): (0.228, 6 * DAY),
    ("moco", "shapenet"): (0.752, 16 * HOUR),
    ("graph", "shapenet"): (None, None),
}

CAPSULES = (30, 16), (40, 32), (60, 40)  # parts and objects
TABLE_2 = {"mnist": (0.9836, 0.985, 0.9825), "shapenet": (0.1508, 0.2280, 0.1146)}

QUEUE_LENGTHS = 16, 32, 64, 128, 256
TABLE_3: dict[float, tuple[float | None, ...]] = {  # by momentum; None did not converge
    0: (None, None, None, None, None),
    0.9: (0.9138, 0.9511, 0.9516, 0.9531, 0.9442),
    0.99: (0.9298, 0.9327, 0.9623, 0.9691, 0.9536),
    0.999: (0.9291, 0.9429, 0.9698, 0.9487, 0.9339),
    0.9999: (0.9120, 0.9380, 0.9446, 0.9367, 0.9403),
}
