from . import datasets as datasets
from . import metrics as metrics
from .curves import SurvivalCurves as SurvivalCurves
from .errors import HazregError as HazregError
from .errors import HazregWarning as HazregWarning
from .models.deep import deepsurv as deepsurv
from .models.deep import dse as dse
from .models.deep import tune_dse as tune_dse
from .models.cox import coxph as coxph
from .rbridge import crosscheck as crosscheck

__version__: str
