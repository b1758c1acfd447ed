"""End-to-end tests of the built programs. tests/run runs them."""
