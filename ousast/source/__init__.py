"""The audited tree as text: its files, facts about them and capped reading."""
