"""The site half of each job."""
