"""The settings files that users edit."""
