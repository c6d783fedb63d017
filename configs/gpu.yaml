# Lay this over any config: --config scae_mnist --config gpu.
cuda_graph: true
tf32: true
save_each_epoch: false  # epochs are short; --save_minutes still holds
trainer:
  accelerator: cuda
  benchmark: true
