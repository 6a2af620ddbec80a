"""The compiled chess engine. `facade.Engine` is the way in; the kernels behind it check no bounds."""
