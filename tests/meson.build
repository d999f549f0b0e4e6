executable('measure', 'bench/measure.c', dependencies: client_core)
