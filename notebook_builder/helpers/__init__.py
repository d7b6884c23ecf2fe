"""Plain Python that notebooks carry. Helpers import each other, and nothing else of this package."""
