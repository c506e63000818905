from .api.data import data as data
from .base.errors import InputError as InputError
from .base.errors import MethodError as MethodError
from .base.errors import PybridgeError as PybridgeError
from .base.errors import SetupError as SetupError
from .trial.files import read_trial as read_trial
from .trial.files import write_table as write_table
from .trial.trial import Trial as Trial

__version__: str
