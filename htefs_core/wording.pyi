from htefs_plugins.reports.wording import *  # noqa: F403
