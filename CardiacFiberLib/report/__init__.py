"""Self-contained HTML pages of a result and of a comparison. Drawn by matplotlib, without OpenGL."""
