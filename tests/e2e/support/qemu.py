"""The emulated machine that tests boot."""

# OpenBLAS crashes on QEMU's default processor. On any processor without XSAVE, Debian 12's runsc
# saves its features wrongly at random, and then refuses to restore its own memory image.
QEMU = ("qemu-system-x86_64", "-accel", "tcg", "-cpu", "Nehalem,+xsave,+xsaveopt", "-nic", "none",
        "-smp", "2")
