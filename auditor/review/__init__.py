"""Comments and signatures on a stored audit, from the shell or a browser. No torch."""
