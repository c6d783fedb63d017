"""What the study of viewpoints varies. It is light enough to import for `--help`."""

VIEWS = 35, 100, 350, 1000, 7000
ROTATIONS = {
    "orbit": "On an orbit",
    "so3": "From any side",
    "half_orbit": "Trained on half an orbit, tested on the other",
}
NETWORKS = "autoencoder", "infogan", "scae", "moco"  # those that train for a number of epochs
METHODS = "kmeans", "gmm", *NETWORKS, "graph", "pretrained", "volumes", "volumes_encoder"
