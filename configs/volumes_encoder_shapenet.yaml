# volumes_shapenet, whose features come from an encoder that learns from the volumes.
extends: volumes_shapenet
model:
  init_args:
    encoder_steps: 2000
    use_encoder: true
