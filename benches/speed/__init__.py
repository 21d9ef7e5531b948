"""The parts of the speed benchmarks: models, inputs, both sides of each row, and reports."""
