"""Finds leads, the places where outside input may do harm, without asking a model.

`lead` defines the type. Start at `search`, which ranks what `injection` finds by following data flow, together with
the routes that lack a guard. `sarif` reads the leads of other scanners, and `entries` says how input reaches a lead.
"""
