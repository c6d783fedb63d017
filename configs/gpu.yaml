# Lay this over any config: --config scae_mnist --config gpu. It has not run on a GPU yet.
cuda_graph: true
tf32: true
save_each_epoch: false  # epochs are short; --save_minutes still holds
trainer:
  accelerator: cuda
  benchmark: true
