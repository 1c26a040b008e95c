"""Builds the stages that train and run a network, and drives them."""
