"""Scripts that the tests run on a node inside a lab."""
