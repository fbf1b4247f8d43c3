"""Arithmetic as a graph of flat vectors: built, simplified, differentiated, and laid out as a tape."""
