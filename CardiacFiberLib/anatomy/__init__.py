"""From a label image or a mesh to tetrahedra, landmarks, wall coordinates and AHA segments."""
