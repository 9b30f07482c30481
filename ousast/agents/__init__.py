"""The session loop and the tools that a model works with.

Start at `session`: one agent on one card. A `crew` runs several. The tools are the functions in `tools`, `probing` and
`driving`, and `toolbox` offers them to a model. `verifier` and `recipe_writer` are the two other jobs of a C audit.
"""
