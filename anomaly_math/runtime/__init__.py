"""How kernels are compiled, cached and spread over the cores."""
