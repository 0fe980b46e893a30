from . import datasets as datasets
from . import metrics as metrics
from .curves import SurvivalCurves as SurvivalCurves
from .effects import confidence_bands as confidence_bands
from .effects import effect_curve as effect_curve
from .effects import hazard_ratio as hazard_ratio
from .effects import standardize as standardize
from .errors import HazregError as HazregError
from .errors import HazregWarning as HazregWarning
from .loading import load as load
from .manuscript import hazard_ratio_table as hazard_ratio_table
from .models.cox import coxph as coxph
from .models.deep import deepsurv as deepsurv
from .models.deep import dse as dse
from .models.deep import tune_dse as tune_dse
from .models.forest.front import rsf as rsf
from .models.hare import hare as hare
from .models.kaplan_meier import survdiff as survdiff
from .models.kaplan_meier import survfit as survfit
from .rbridge import crosscheck as crosscheck
from .rbridge.polspline import from_polspline as from_polspline
from .rbridge.polspline import to_polspline as to_polspline
from .validation import evaluate as evaluate

__version__: str
