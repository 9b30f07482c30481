from ousast.source.catalog import Tokens, tokens_of  # TEMPORARY

__all__ = ["Tokens", "tokens_of"]  # TEMPORARY
