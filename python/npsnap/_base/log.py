"""The logger of both packages."""

import logging

logger = logging.getLogger("tfsnap")
