# infogan_affine_mnist with shifts as its only augmentation.
extends: infogan_affine_mnist
model:
  init_args:
    views:
      rotation: 0
      log_scale_x: [0, 0]
      log_scale_y: [0, 0]
      shear: 0
      elastic: 0
      stroke_threshold: null
