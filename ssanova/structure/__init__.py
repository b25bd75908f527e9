"""From a formula's terms to a space of functions, and from that to the columns of a design."""
