"""Lets models work with tools.

Start at `converse`, the loop behind every conversation with tools. In `session` one agent works on one card, and
`agent_pool` runs several agents. The tools are the functions in `tools` and `probing`, which `toolbox` offers to a
model. `verifier` checks a model's drivers, and `recipe_writer` mends a build. `backends` runs agent CLIs, and `mcp`
serves the tools to them and to a user's own agent.
"""
