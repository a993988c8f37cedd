channels: [conda-forge]
dependencies:
  - python=3.12
  - fenics-dolfinx=0.11
  - mpich
  - h5py
  - matplotlib-base
  - scipy
  - pip
  - pip: [fenicsx-ldrb==0.2.0, gmsh]
