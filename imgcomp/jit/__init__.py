"""What every kernel is built with: the compiler settings and explicit vectors."""
