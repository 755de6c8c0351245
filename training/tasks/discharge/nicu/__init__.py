"""The NICU discharge model, and the analyses of its paper."""
