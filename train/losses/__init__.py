"""The losses, the weights of an image's cells, and the objective that combines them."""
