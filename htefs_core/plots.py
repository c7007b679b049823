"""The public path of the service `plots`."""

import sys

from . import services

sys.modules[__name__] = services.plots
