"""The Stacked Capsule Autoencoder (Kosiorek et al. 2019). Start reading at `module.py`."""

from lightning_modules.scae.module import SCAE

__all__ = ["SCAE"]
