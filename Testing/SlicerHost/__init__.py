"""Runs the Slicer modules without the desktop application.

The scene, the logics and the views are Slicer's own, from slicer-core. Qt is PySide6, held to the rules of PythonQt,
which is what Slicer has. The few Slicer and CTK widgets that the panels use are modelled on their C++ sources.
"""
