"""Packages, and the manuals that go into them."""
