"""Saliency: the readout, the shallow and deep networks, their training and their export."""
