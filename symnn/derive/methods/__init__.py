"""The choice of network, loss and optimizer."""
