"""Many runs: grids, sweeps over them, and reports on their results."""
