"""The methods to compare with: a rule, voxelwise tensors and curvilinear tensor interpolation."""
