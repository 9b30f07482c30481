"""Each module proposes the cards of one strategy. Its `DRAFTERS` list the functions that do so, with their needs.

A new strategy also needs a member of `Strategy` named like its module, and a prompt in prompts/strategies.
"""
