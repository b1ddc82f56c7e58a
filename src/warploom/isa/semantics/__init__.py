"""What every instruction means. Importing this package registers the definitions of all its modules."""

from importlib import import_module
from pkgutil import walk_packages

for _module in walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)
