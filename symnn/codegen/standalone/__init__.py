"""A script with the network, the loss and the training loop of a problem, which needs torch alone."""
