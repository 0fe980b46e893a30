from .curves import SurvivalCurves as SurvivalCurves
from .errors import HazregError as HazregError
from .errors import HazregWarning as HazregWarning
from .rbridge import crosscheck as crosscheck

__version__: str
