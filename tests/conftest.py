import sys

from support import BUILD

sys.path.insert(0, str(BUILD / "python"))
