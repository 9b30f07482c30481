from ousast.source.native import CFacts as Survey  # TEMPORARY

__all__ = ["Survey"]  # TEMPORARY
