"""Everything that Numba compiles. Each entry point has one signature, so no request triggers a compile."""
