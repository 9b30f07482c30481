from ousast.agents.tools import ToolContext as ToolContext  # TEMPORARY
