from ousast.weaknesses import UNSPECIFIED as UNSPECIFIED  # TEMPORARY
from ousast.weaknesses import family_named_in as family_named_in  # TEMPORARY
from ousast.weaknesses import family_of as family_of  # TEMPORARY
