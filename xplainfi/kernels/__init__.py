"""Trees as flat arrays of nodes, and the compiled walks over them."""
