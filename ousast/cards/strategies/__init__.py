"""Each module drafts the cards of one strategy, and its `DRAFTERS` say what that needs of a runner.

A new strategy also needs a member of `Strategy` named like its module, and a prompt in prompts/strategies.
"""
