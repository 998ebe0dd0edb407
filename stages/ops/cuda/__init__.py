"""GPU kernels in Triton. They are imported only if `training.accelerate` lists `triton`."""
