"""Reaching inside a network, for its activations and their gradients."""
