"""A small help desk: tickets, their attachments, and checks on customers' machines."""
