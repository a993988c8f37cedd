"""Low-rank fiber atlases after Stimm 2020: PGD, POD, their fits and the atlas file."""
