from . import data as data
from . import export as export
from . import plots as plots
from .estimators.classifier import AutoencoderClassifier as AutoencoderClassifier
from .estimators.imputer import AutoencoderImputer as AutoencoderImputer
from .estimators.outliers import AutoencoderOutlierDetector as AutoencoderOutlierDetector
from .estimators.patches import PatchAutoencoder as PatchAutoencoder
from .estimators.regressor import AutoencoderRegressor as AutoencoderRegressor
from .estimators.saving import load as load
from .estimators.saving import save as save
from .estimators.sparse import SparseAutoencoder as SparseAutoencoder
from .estimators.stacked import StackedAutoencoder as StackedAutoencoder
from .estimators.topk import TopKAutoencoder as TopKAutoencoder
from .solvers.gradient_check import check_gradient as check_gradient
from .workflow.evaluating import evaluate as evaluate
from .workflow.fitting import fit as fit
from .workflow.live import Live as Live

__version__: str
