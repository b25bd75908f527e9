"""Timings of every public call, beside the fastest peer where there is one."""
