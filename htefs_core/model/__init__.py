"""The scikit-learn estimator, prediction, and the model file. Pickles name `HTEFS` by this package."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"estimator": ["HTEFS"]})
