"""What compiled loops are built from: the compiler's settings, SIMD vectors and array layouts."""
