"""Finds leads, the places where outside input may do harm, without asking a model.

`lead` defines the type. Start at `search`, which ranks the injections that `injection` finds and the web routes that
lack an access check. `sarif` reads the leads of other scanners, and `entries` says how input reaches a lead.
"""
