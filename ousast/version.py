"""The version, kept here because a checkout has no package metadata to read it from."""

VERSION = "0.2.0"
