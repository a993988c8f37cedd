"""CardiacFiber: the 3D fiber field of a heart from cardiac diffusion MRI."""
