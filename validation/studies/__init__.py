"""The models against published measurements, a study in each file."""
