"""What the processor offers: compilation, SIMD vectors and threads."""
