"""A kernel for each architecture, and in `dispatch` the search's way to them."""
