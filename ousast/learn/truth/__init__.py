"""The only sources of examples. A model's verdict is never one."""
