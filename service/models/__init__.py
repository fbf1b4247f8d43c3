"""The request schemas of the model types. Each knows how to make its engine model; `union` lists them."""
