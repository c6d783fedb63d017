# scae_affine_mnist with shifts as its only augmentation, so it never trains on a warped digit.
extends: scae_affine_mnist
model:
  init_args:
    views:
      rotation: 0
      log_scale_x: [0, 0]
      log_scale_y: [0, 0]
      shear: 0
      shift: 0
      elastic: 0
      shift_pixels: 2
