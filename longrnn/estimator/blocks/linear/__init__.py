"""The blocks of linear models."""
