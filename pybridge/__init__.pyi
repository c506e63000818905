from .api.ampute import ampute as ampute
from .api.counterfactual import counterfactual as counterfactual
from .api.crosscheck import crosscheck as crosscheck
from .api.crosscheck import crosscheck_published as crosscheck_published
from .api.data import data as data
from .api.demo import demo as demo
from .api.diagnose import diagnose as diagnose
from .api.doctor import doctor as doctor
from .api.estimate import estimate_effects as estimate_effects
from .api.impute import impute as impute
from .api.init import init as init
from .api.power import power as power
from .api.report import report_study as report_study
from .api.study import run_study as run_study
from .api.synthesize import fit as fit
from .api.synthesize import generate as generate
from .base.errors import InputError as InputError
from .base.errors import MethodError as MethodError
from .base.errors import PybridgeError as PybridgeError
from .base.errors import SetupError as SetupError
from .synth.model import Model as Model
from .synth.model import load_model as load_model
from .trial.files import read_trial as read_trial
from .trial.files import write_table as write_table
from .trial.trial import Trial as Trial

__version__: str
