"""The leaderboard's data sets and configs. It is light enough to import for `--help`."""

DATASETS = {
    "mnist": "MNIST",
    "fashion": "Fashion-MNIST",
    "moved": "moved digits",
    "chairs": "hard chairs",
}
# A method takes its first config for any data set that has none of its own.
CONFIGS = {
    "kmeans": {
        "mnist": "kmeans_mnist",
        "moved": "kmeans_affine_mnist",
        "chairs": "kmeans_shapenet",
    },
    "gmm": {"mnist": "gmm_mnist", "moved": "gmm_affine_mnist", "chairs": "gmm_shapenet"},
    "autoencoder": {
        "mnist": "autoencoder_mnist",
        "moved": "autoencoder_affine_mnist",
        "chairs": "autoencoder_shapenet",
    },
    "infogan": {"mnist": "infogan_pure_mnist", "moved": "infogan_affine_mnist"},
    "moco": {"mnist": "moco_mnist", "moved": "moco_affine_mnist", "chairs": "moco_shapenet"},
    "scae": {
        "mnist": "scae_mnist",
        "fashion": "scae_mnist_raw",
        "moved": "scae_affine_mnist",
        "chairs": "scae_pure_shapenet",
    },
    "infogan_contrastive": {"mnist": "infogan_mnist", "chairs": "infogan_shapenet"},
    "scae_contrastive": {"mnist": "scae_contrastive_mnist", "chairs": "scae_shapenet"},
    **{name: {"mnist": f"{name}_mnist"} for name in ("simclr", "byol", "dec", "iic", "scan")},
    "neighbour_contrast": {
        "mnist": "best_mnist",
        "fashion": "best_fashion",
        "chairs": "best_shapenet",
    },
    "pretrained": {"chairs": "pretrained_shapenet"},
    "volumes": {"chairs": "volumes_shapenet"},
}
