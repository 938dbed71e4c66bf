from . import search as search
from .api.run import Run as Run
from .api.run import open_run as open_run
from .errors import InputError as InputError
from .errors import SearchError as SearchError
from .export.recommender import Recommender as Recommender
from .export.recommender import load as load
