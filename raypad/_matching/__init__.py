"""Evaluating a face matcher by ISO/IEC 19795-1.

The rates come from the same reduce as those of presentation attack detection (PAD). A genuine comparison takes the
part of a bona fide image and an impostor's that of an attack, so the reduce's APCER is the false match rate (FMR),
and its BPCER the false non-match rate (FNMR).
"""
