"""Self-play and learning on an NVIDIA card. `kernels/` has the CUDA sources. `docs/gpu.md` explains the design."""
