"""What is written for people: worklists, and the wording of values."""
