"""From a source tree to instrumented binaries."""
