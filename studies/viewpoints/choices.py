"""What the study of viewpoints varies. It is light enough to import for `--help`."""

from typing import NamedTuple

VIEWS = 35, 100, 350, 1000, 7000
ROTATIONS = {
    "orbit": "On an orbit",
    "so3": "From any side",
    "half_orbit": "Trained on half an orbit, tested on the other",
}


class Entrant(NamedTuple):
    """A method's config, and how to fit it to another data set."""

    config: str
    count_flag: str = "clusters"  # sets its number of clusters
    counts_epochs: bool = True  # the others do not train, or take a number of steps


METHODS = {
    "kmeans": Entrant("kmeans_shapenet", counts_epochs=False),
    "gmm": Entrant("gmm_shapenet", counts_epochs=False),
    "autoencoder": Entrant("autoencoder_shapenet"),
    "infogan": Entrant("infogan_shapenet", "model.categories"),
    "scae": Entrant("scae_pure_shapenet"),
    "moco": Entrant("moco_shapenet"),
    "graph": Entrant("graph_shapenet", counts_epochs=False),
    "pretrained": Entrant("pretrained_shapenet", counts_epochs=False),
    "volumes": Entrant("volumes_shapenet", "model.clusters", counts_epochs=False),
}
