"""Plain Python that notebooks carry as it is. A helper imports nothing of this package."""
