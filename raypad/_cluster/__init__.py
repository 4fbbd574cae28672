"""Everything that knows how Ray is started and spoken to."""
