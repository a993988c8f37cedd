"""The rows of the tables: averages by part of the wall, their intervals, and cautions."""
