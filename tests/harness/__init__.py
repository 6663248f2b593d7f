"""Starts real daemons for the end-to-end tests and the benchmarks."""
