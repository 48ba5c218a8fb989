"""Studies that measure the package: benchmarks, calibration, and the paper's examples."""
