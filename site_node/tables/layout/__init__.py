"""Where the rows lie in a text file or a sheet: under titles and a header, and above any footer."""
