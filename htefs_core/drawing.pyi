from htefs_plugins.reports.drawing import *  # noqa: F403
