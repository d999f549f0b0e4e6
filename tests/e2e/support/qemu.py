"""The emulated machine that the tests boot."""

# On QEMU's default processor, OpenBLAS crashes, and runsc often refuses to restore its own images.
QEMU = ("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem", "-nic", "none", "-smp", "2")
