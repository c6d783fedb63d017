# Lay this over any config: --config scae_mnist --config gpu. It has not run on a GPU yet.
compile: reduce-overhead  # torch.compile, with CUDA graphs
trainer:
  accelerator: cuda
  precision: bf16-mixed
  benchmark: true
