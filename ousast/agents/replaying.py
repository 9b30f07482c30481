from ousast.agents.agent_pool import replay_agents as replay_agents  # TEMPORARY
