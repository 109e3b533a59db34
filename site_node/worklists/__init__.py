"""What stays at a site from `score`: its worklists, and its memory of the rows listed and checked."""
