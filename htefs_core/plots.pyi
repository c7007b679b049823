from htefs_plugins.reports.plots import *  # noqa: F403
