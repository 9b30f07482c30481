from ousast.source.secrets import *  # noqa: F403  # TEMPORARY
