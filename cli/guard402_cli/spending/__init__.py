"""How `spend` prints its reports."""
