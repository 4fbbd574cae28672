"""Face matching by ISO/IEC 19795-1, on the reduce of PAD: genuine is bona fide, and impostor an attack."""
