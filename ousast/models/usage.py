from ousast.models.billing import Bill as Bill  # TEMPORARY
from ousast.models.billing import Spender as Spender  # TEMPORARY
from ousast.models.billing import Tokens as Tokens  # TEMPORARY
from ousast.models.billing import prompt_tokens as prompt_tokens  # TEMPORARY
from ousast.models.billing import total as total  # TEMPORARY
