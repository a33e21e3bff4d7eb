"""A node's files, and the running node that is assembled from them."""
