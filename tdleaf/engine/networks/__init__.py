"""The networks as the search evaluates them: a kernel for each architecture, and what the kernels share."""
