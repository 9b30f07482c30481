"""Models and money: the catalog, providers, the budget, the metered client and the ledger."""
