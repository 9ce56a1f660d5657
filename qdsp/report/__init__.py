"""Views of results, for a terminal, a browser and a notebook."""
