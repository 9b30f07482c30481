from ousast.source.masking import string_value as string_value  # TEMPORARY
