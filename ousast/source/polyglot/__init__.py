"""Facts about every language but C and C++: one engine, and a file of data for each language."""
