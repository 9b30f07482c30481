"""One fuzzing campaign for all the runners of a tree."""
