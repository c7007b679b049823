"""The public path of the service `wording`."""

import sys

from . import services

sys.modules[__name__] = services.wording
