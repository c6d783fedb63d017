import os

import torch

# Triton reads this when it is first imported, which Lightning's import brings about.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
