"""The code that decides what leaves a site."""
