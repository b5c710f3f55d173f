"""Second opinions from hosted services."""
