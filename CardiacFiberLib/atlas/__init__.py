"""The atlas commands, and the files that they read hearts from. The models are in `estimators.lowrank`."""
