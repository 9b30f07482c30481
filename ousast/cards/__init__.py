"""Work for agents: cards under leases, and the strategies that write them."""
