import os
from pathlib import Path

import torch

# Triton and the hub's client read these on their first import, which Lightning's brings about.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # no test may download a model
os.environ["HF_HUB_CACHE"] = str(Path(__file__).with_name("no-models"))  # or find one that is here
