channels: [conda-forge]
dependencies:
  - python=3.12
  - fenics-dolfinx=0.11
  - mpich
  - h5py
  - matplotlib-base
  - scifem
  - scipy
  - pip
  - pip: [fenicsx-ldrb==0.2.0, fenicsx-pulse==0.12.0, gmsh]
