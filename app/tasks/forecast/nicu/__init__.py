"""The inputs of the NICU model of Temple et al. (Pediatrics, 2015)."""
