"""Validating plans and models: the checker, the simulator, calibration and published studies."""
