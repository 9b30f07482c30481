"""Each module drafts the cards of one strategy, and its `DRAFTERS` say what that needs of a runner.

A new strategy also needs a name in `strategy.Strategy`, a line in `writer` and a prompt in prompts/strategies.
"""
