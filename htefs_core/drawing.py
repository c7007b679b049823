"""The public path of the service `drawing`."""

import sys

from . import services

sys.modules[__name__] = services.drawing
