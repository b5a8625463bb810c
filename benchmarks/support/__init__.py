"""The jobs, peers and variants that the benchmarks run."""
