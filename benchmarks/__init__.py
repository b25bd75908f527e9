"""Timings and simulations beside the peers. Run each as `python -m benchmarks.NAME`."""
