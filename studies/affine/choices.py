"""What the study of moved digits varies. It is light enough to import for `--help`."""

ANGLES = 0, 10, 20, 30, 40, 50, 60
UNAUGMENTED = "kmeans", "gmm"  # they train no network, so they take no augmentation
METHODS = *UNAUGMENTED, "autoencoder", "infogan", "moco", "scae"
AUGMENTATIONS = {
    "shifts": "Trained with shifts alone",
    "best": "Trained with its best augmentation",
}
